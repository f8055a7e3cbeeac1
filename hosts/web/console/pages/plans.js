// Plans: how far each has come, and what was rolled back.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { live } from "../lib/live.js";
import { channelName } from "../lib/names.js";
import { badge, empty, page } from "../lib/widgets.js";

const WORDS = { proposed: "waiting", cleared: "running", started: "running", ok: "done", refused: "not run" };

export function plansPage({ me, signal }) {
  const body = h("div.stack");
  const origin = (plan) =>
    h("p.muted", `${plan.requester} in `, channelName(plan.channel), ` · ${moment(plan.created_at)} · `, h("a", { href: `#/turns/${plan.turn}` }, `Turn ${plan.turn}`));
  live(body, signal, () => get("/v1/plans"), ({ plans }) =>
    plans.length ? plans.map((plan) => planCard(plan, origin(plan))) : empty("No plans yet", "A change of several steps appears here, with its progress."),
  );
  return page("Plans", `${me.admin ? "Everyone's" : "Your"} changes of several steps, and their rollbacks.`, body);
}

export function planCard(plan, origin) {
  const done = plan.steps.filter((step) => step.state === "ok").length;
  const undone = plan.steps.filter((step) => step.undo?.state === "ok").length;
  const isUndoing = plan.state === "started" && plan.steps.some((step) => step.undo?.state);
  const isOver = !["proposed", "waiting", "cleared", "started"].includes(plan.state);
  return h(
    "article.card.plan",
    { "data-key": plan.id, "aria-label": `Plan: ${plan.title}` },
    h("header", h("h2", plan.title), isUndoing ? badge("rolling back", "warn") : state(plan)),
    origin,
    h("label.muted", h("progress", { max: plan.steps.length, value: done }), `${done} of ${plan.steps.length} steps succeeded${undone ? `, ${undone} undone` : ""}`),
    h("ol", plan.steps.map((step) => h("li", line(step, isOver), step.undo && (step.undo.state || !isOver) && undoLine(step.undo)))),
    isOver && plan.note && h("p", `${plan.note[0].toUpperCase()}${plan.note.slice(1).replace(/\.$/, "")}.`),
  );
}

const state = (call) => (call.check === "failed" ? badge("check failed", "bad") : badge(WORDS[call.state] ?? call.state));

const line = (call, isOver, lead) =>
  h(
    "div.step",
    h("span", lead, h("code", call.summary || call.tool), h("small.muted", ` ${call.tool}`, call.note && ` · ${call.note}`), call.error && h("small.error", call.error)),
    call.state ? state(call) : !lead && badge(isOver ? "not run" : "to come"),
  );

const undoLine = (undo) => line(undo, false, h("span.muted", undo.state ? "Rollback: " : "If a later step fails: "));
