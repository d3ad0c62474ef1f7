/** Each node, with its upstreams. */
export type Shape = readonly (readonly [id: string, upstreams: readonly string[]])[];

export interface Point {
  readonly x: number;
  readonly y: number;
}

export interface Box extends Point {
  readonly id: string;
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

export const boxSize = { width: 148, height: 48 } as const;

/** Level at each point, with an arrow's head at the last. */
export function pathOf({ points }: Edge): string {
  const curves = points.map(({ x, y }, at) => {
    const before = points[at - 1];
    return before ? `C${(before.x + x) / 2} ${before.y} ${(before.x + x) / 2} ${y} ${x} ${y}` : `M${x} ${y}`;
  });
  return `${curves.join("")}m-5-4 5 4-5 4`;
}
