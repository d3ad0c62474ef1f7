/** The structure of a graph to draw: each node, with its upstreams. */
export type Shape = readonly (readonly [id: string, upstreams: readonly string[]])[];

export interface Point {
  readonly x: number;
  readonly y: number;
}

export interface Box extends Point {
  readonly id: string;
  readonly width: number;
}

export interface Edge {
  readonly from: string;
  readonly to: string;
  readonly points: readonly Point[];
}

export interface Layout {
  readonly width: number;
  readonly height: number;
  readonly boxes: readonly Box[];
  readonly edges: readonly Edge[];
}

export const boxHeight = 48;
const widths = { least: 148, most: 340, character: 8, margins: 46 };

/** Returns a box width that fits the longest label, within limits. */
export function boxWidthFor(labels: readonly string[]): number {
  const longest = labels.reduce((most, { length }) => Math.max(most, length), 0);
  return Math.max(widths.least, Math.min(widths.most, widths.margins + widths.character * longest));
}

/** Returns an edge's SVG path: curves that are horizontal at each point, and an arrowhead. */
export function pathOf({ points }: Edge): string {
  const curves = points.map(({ x, y }, at) => {
    const before = points[at - 1];
    return before ? `C${(before.x + x) / 2} ${before.y} ${(before.x + x) / 2} ${y} ${x} ${y}` : `M${x} ${y}`;
  });
  return `${curves.join("")}m-5-4 5 4-5 4`;
}
