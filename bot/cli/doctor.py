"""`sayso doctor` checks the set-up and prints a fix for each fault."""

import asyncio
import logging
import os
from argparse import Namespace

from bot.doctor.report import Report
from bot.doctor.run_checks import run_checks


def doctor(args: Namespace) -> int:
    report = Report()
    logging.disable()  # The report says the same things, in order and without secrets.
    try:
        asyncio.run(run_checks(args.config, os.environ, report))
    finally:
        logging.disable(logging.NOTSET)
    report.sum_up()
    return 1 if report.counts["fault"] else 0
