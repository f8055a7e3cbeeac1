// Numbers and times as people read them.

// A formatter takes far longer to make than to use, so each is made once, when it is first needed.
function formatter(Kind, options) {
  let made;
  return (value) => (made ??= new Kind(undefined, options)).format(value);
}
function timeFormatter(options) {
  const format = formatter(Intl.DateTimeFormat, options);
  return (iso) => format(new Date(iso));
}

export const number = formatter(Intl.NumberFormat);
export const compact = formatter(Intl.NumberFormat, { notation: "compact" });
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

export const moment = timeFormatter({ month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
export const day = timeFormatter({ month: "short", day: "numeric", timeZone: "UTC" });
