// Numbers and times as people read them.

export const number = (value) => value.toLocaleString();
export const compact = (value) => value.toLocaleString(undefined, { notation: "compact" });
export const dollars = (value) => `$${value.toFixed(value > 0 && value < 1 ? 4 : 2)}`;

export function duration(seconds) {
  if (seconds <= 0) return "0 s";
  if (seconds < 1) return `${Math.max(1, Math.round(seconds * 1000))} ms`;
  if (seconds < 10) return `${Number(seconds.toFixed(1))} s`;
  let rest = Math.round(seconds);
  const parts = Object.entries({ d: 86400, h: 3600, min: 60, s: 1 }).flatMap(([unit, size]) => {
    const count = Math.floor(rest / size);
    rest %= size;
    return count ? [`${count} ${unit}`] : [];
  });
  return parts.slice(0, 2).join(" ");
}

export const moment = (iso) =>
  new Date(iso).toLocaleString(undefined, { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });

export const day = (iso) =>
  new Date(iso).toLocaleDateString(undefined, { month: "short", day: "numeric", timeZone: "UTC" });
