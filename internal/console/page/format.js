const formatter = options => new Intl.NumberFormat("en", options).format;

export const whole = formatter({ maximumFractionDigits: 0 });
export const brief = formatter({ notation: "compact", maximumSignificantDigits: 3 });
const rough = formatter({ maximumSignificantDigits: 2 });

export const count = rows => rows < 1e6 ? whole(rows) : brief(rows);
export const rate = perSecond => (perSecond < 10 ? rough(perSecond) : brief(Math.round(perSecond))) + "/s";

function scaled(value, units) {
  const [unit, size] = units.findLast(([, size]) => value >= size) ?? units[0];
  return `${value / size < 10 ? rough(value / size) : whole(value / size)} ${unit}`;
}

export const bytes = size => scaled(size, [["B", 1], ["KB", 2 ** 10], ["MB", 2 ** 20], ["GB", 2 ** 30]]);
export const duration = seconds => scaled(seconds, [["s", 1], ["min", 60], ["h", 3600], ["days", 86400]]);

export const clock = time => new Date(time).toLocaleTimeString("en-GB");
export const moment = time => new Date(time).toLocaleString("sv");
