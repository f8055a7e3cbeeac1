// Hears that something has changed. A browser allows only six connections to one server, so one tab holds the
// stream and passes its events to the others.

const NAME = "sayso-changes";
const KINDS = ["changed", "conversation", "draft", "session"];
const tabs = new BroadcastChannel(NAME);
const here = new EventTarget();
const deliver = ({ kind, data }) => here.dispatchEvent(new CustomEvent(kind, { detail: data }));
tabs.onmessage = ({ data }) => deliver(data);

export const onChange = (kind, listener, signal) => here.addEventListener(kind, ({ detail }) => listener(detail), { signal });
export const tellOtherTabs = (kind, data) => tabs.postMessage({ kind, data });

export function tellAllTabs(kind, data) {
  tellOtherTabs(kind, data);
  deliver({ kind, data });
}

// Takes this tab's turn at holding the stream, until `session` ends.
export function followChanges(session) {
  let turn;
  function takeTurn(steal) {
    turn?.abort();
    const mine = (turn = new AbortController());
    const signal = AbortSignal.any([session, mine.signal]);
    // The request fails when another tab takes the lock, and this tab then waits for it again.
    navigator.locks.request(NAME, steal ? { steal } : { signal }, () => hold(signal)).catch(() => signal.aborted || takeTurn(false));
  }
  // The tab in view takes the stream, because a browser may freeze the others.
  document.addEventListener("visibilitychange", () => document.hidden || takeTurn(true), { signal: session });
  takeTurn(!document.hidden);
}

async function hold(signal) {
  while (!signal.aborted) {
    const source = new EventSource("/v1/changes");
    for (const kind of KINDS) source.addEventListener(kind, ({ data }) => tellAllTabs(kind, JSON.parse(data)));
    await new Promise((resolve) => (source.onerror = signal.onabort = resolve));
    source.close();
    if (signal.aborted) return;
    tellAllTabs("changed"); // Reading again shows each page what is wrong, such as a session that has ended.
    await new Promise((resolve) => setTimeout(resolve, 2000));
  }
}
