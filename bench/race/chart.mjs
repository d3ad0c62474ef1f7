// Draws the parallel workloads as bars on a logarithmic scale, in SVG.
import { figure } from "../report.mjs";

const [width, labelWidth, decade, rowHeight] = [910, 320, 88, 22];
const exponents = [-3, -2, -1, 0, 1, 2, 3];
const colours = { ours: "#0b6fa4", floor: "#b9c0c7", other: "#6b7480" };
const panels = { process: "Parallel processes, on 2 slots", function: "Parallel functions" };

const xOf = (ms) => Math.round(labelWidth + decade * 0.88 * Math.max(0.05, Math.log10(ms) - exponents[0]));
const text = (x, y, words, attributes = "") => `<text x="${x}" y="${y}" ${attributes}>${words}</text>`;

function barOf({ side, ms }, y, { ours, floors }) {
  const group = ours.includes(side) ? "ours" : floors.includes(side) ? "floor" : "other";
  const weight = group === "ours" ? 'font-weight="bold"' : "";
  return [
    text(labelWidth - 8, y + 12, side.title, `text-anchor="end" ${weight}`),
    `<rect x="${labelWidth}" y="${y}" width="${xOf(ms) - labelWidth}" height="16" fill="${colours[group]}"/>`,
    text(xOf(ms) + 5, y + 12, figure(ms), weight),
  ];
}

export function chartOf(results, groups) {
  const parts = [];
  let y = 0;
  for (const [kind, title] of Object.entries(panels)) {
    const bars = results
      .flatMap((result) => (result.side.sizes[kind] ? { side: result.side, ms: result.taskMs(kind, "fan") } : []))
      .sort((a, b) => a.ms - b.ms);
    const [top, bottom] = [y + 38, y + 38 + bars.length * rowHeight];
    parts.push(text(12, y + 24, `${title}: milliseconds for each task, on a logarithmic scale`, 'font-weight="bold"'));
    for (const ms of exponents.map((exponent) => 10 ** exponent))
      parts.push(
        `<path d="M${xOf(ms)} ${top - 4}V${bottom}" stroke="#e4e7ea"/>`,
        text(xOf(ms), bottom + 14, figure(ms), 'text-anchor="middle" fill="#6b7480"'),
      );
    parts.push(...bars.flatMap((bar, row) => barOf(bar, top + row * rowHeight, groups)));
    y = bottom + 24;
  }
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${y}" font-family="sans-serif" font-size="13" fill="#1c2329">
<title>What a task costs in freshet and in other programs</title>
<rect width="${width}" height="${y}" fill="#fff"/>
${parts.join("\n")}
</svg>
`;
}
