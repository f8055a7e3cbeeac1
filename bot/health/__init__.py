"""Checks each part of a running bot. `/readyz`, `/v1/health` and the Health page all show these results."""
