import { type KeyboardEvent, type MouseEvent, useState } from "react";
import { useLocation } from "wouter";
import type { Api } from "../../api/types.js";
import { lookOf } from "../../components/state.js";

export interface Point {
  readonly label: string;
  /** The number as text, with all its digits. */
  readonly value: string | undefined;
  readonly state: Api["AssetHistory"]["points"][number]["state"];
  /** Says which part of a sum is missing. */
  readonly note: string | undefined;
  readonly href: string;
}

interface Props {
  readonly title: string;
  readonly points: readonly Point[];
  readonly format: (value: string) => string;
}

/** The minimum number of bar positions, so that a few partitions do not get wide bars. */
const slotsMin = 12;
const marked = ["failed", "cancelled"] as const;

function readingOf({ value, state, note }: Point, format: Props["format"]): string {
  if (value === undefined) return state === "succeeded" ? "no value" : state;
  return note === undefined ? format(value) : `${format(value)} (${note}; ${state})`;
}

/** A bar chart with a bar for each partition, and gaps for missing data. The pointer or arrow keys select a bar. */
export function Plot({ title, points, format }: Props) {
  const [, navigate] = useLocation();
  const [chosen, choose] = useState<number>();
  const at = Math.min(chosen ?? Infinity, points.length - 1);
  const shown = points[at] as Point;
  const sorted = ["0", ...points.flatMap(({ value }) => value ?? [])].sort((a, b) => Number(a) - Number(b));
  const [lowest = "0", highest = "0"] = [sorted[0], sorted.at(-1)];
  const [low, high] = [Number(lowest), Number(highest)];
  const slots = Math.max(slotsMin, points.length);
  const blank = slots - points.length;
  const yOf = (value: number): number => (high === low ? 100 : 100 * ((high - value) / (high - low)));
  const reading = readingOf(shown, format);

  /** Draws a bar. A zero gets a thin one, to distinguish it from a gap. */
  const barOf = ({ value }: Point, index: number): string => {
    if (value === undefined) return "";
    const [top, bottom] = [yOf(Math.max(0, Number(value))), yOf(Math.min(0, Number(value)))];
    const height = Math.max(1.5, bottom - top);
    return `M${blank + index + 0.12} ${Math.min(top, 100 - height)}h0.76v${height}h-0.76z`;
  };
  const within = (index: number): number => Math.max(0, Math.min(points.length - 1, index));
  const indexAt = ({ clientX, currentTarget }: MouseEvent): number => {
    const { left, width } = currentTarget.getBoundingClientRect();
    return Math.floor((slots * (clientX - left)) / width) - blank;
  };
  // No pointer move precedes a tap, so the bar is found from the click itself.
  const open = (event: MouseEvent): void => {
    const point = event.detail === 0 ? shown : points[Math.min(indexAt(event), points.length - 1)];
    if (point) navigate(point.href);
  };
  const press = ({ key }: KeyboardEvent): void => {
    if (key === "Enter") navigate(shown.href);
    else if (key === "ArrowLeft" || key === "ArrowRight") choose(within(at + (key === "ArrowLeft" ? -1 : 1)));
  };
  return (
    <figure className="panel plot">
      <figcaption>
        <span>{title}</span>
        <small>{shown.label}</small>
        <strong>{reading}</strong>
      </figcaption>
      <div className="scale">
        <small>{format(highest)}</small>
        <small>{format(lowest)}</small>
      </div>
      <div
        className="bars"
        role="slider"
        tabIndex={0}
        aria-label={`${title}, by partition`}
        aria-valuemin={0}
        aria-valuemax={points.length - 1}
        aria-valuenow={at}
        aria-valuetext={`${shown.label}: ${reading}`}
        onPointerMove={(event) => choose(within(indexAt(event)))}
        onPointerLeave={() => choose(undefined)}
        onKeyDown={press}
        onClick={open}
      >
        <svg viewBox={`0 0 ${slots} 100`} preserveAspectRatio="none" aria-hidden="true">
          {chosen !== undefined && <rect className="place" x={blank + at} width={1} height={100} />}
          <path d={points.map(barOf).join("")} />
          <path className="chosen" d={barOf(shown, at)} />
          {marked.map((state) => (
            <path
              key={state}
              data-look={lookOf(state)}
              d={points.map((point, index) => (point.state === state ? `M${blank + index + 0.5} 0V100` : "")).join("")}
            />
          ))}
        </svg>
      </div>
      <div className="span">
        <span style={{ flexBasis: `${(100 * blank) / slots}%` }} />
        <small>{points.length > 1 && points[0]?.label}</small>
        <small>{points.at(-1)?.label}</small>
      </div>
    </figure>
  );
}
