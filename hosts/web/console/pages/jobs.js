// Background jobs and watches: those that run, and those that ended in the last day.

import { api, get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { duration, moment } from "../lib/format.js";
import { live } from "../lib/live.js";
import { channelName } from "../lib/names.js";
import { action, alertLine, badge, button, empty, facts, page } from "../lib/widgets.js";

export function jobsPage({ me, signal }) {
  const [body, alert] = [h("div.stack"), alertLine()];
  live(body, signal, () => get("/v1/jobs"), ({ jobs }) =>
    jobs.length ? jobs.map((job) => jobCard(job, alert)) : empty("No jobs", "A long command or a watch appears here while it runs, and for a day after."),
  );
  return page("Jobs", `${me.admin ? "Everyone's" : "Your"} background jobs and watches.`, alert, body);
}

export const stopJobButton = (id, alert, label = "Stop") =>
  Object.assign(button(label, action(alert, () => api("POST", `/v1/jobs/${id}/stop`)), "danger"), { ariaLabel: `${label} job ${id}` });

const jobCard = (job, alert) =>
  h(
    "article.card",
    { "data-key": job.id, "aria-label": job.name },
    h("header", h("h2", job.name, " ", h("span.muted", job.tool)), badge(job.ended_at ? job.state : job.stopped_by ? "stopping" : "running")),
    h("pre", job.summary),
    facts({
      "Asked by": [job.requester, " in ", channelName(job.channel)],
      Started: [moment(job.started_at), ", in ", h("a", { href: `#/turns/${job.turn}` }, `turn ${job.turn}`)],
      Repeats: job.every_seconds && `Every ${duration(job.every_seconds)}. Runs so far: ${job.runs}`,
      "Time limit": !job.ended_at && moment(job.deadline),
      Ended: job.ended_at && moment(job.ended_at) + (job.note && ` (${job.note})`),
      "Stopped by": job.stopped_by,
    }),
    !job.ended_at && h("div.choices", stopJobButton(job.id, alert, job.stopped_by ? "Kill" : "Stop")),
    job.output && h("pre", job.output),
  );
