import { type KeyboardEvent, type PointerEvent, useState } from "react";
import { useLocation } from "wouter";

interface Point {
  readonly label: string;
  readonly value: number | undefined;
  readonly hasFailed: boolean;
  readonly href: string;
}

interface Props {
  readonly title: string;
  readonly points: readonly Point[];
  readonly format: (value: number) => string;
}

/** So that a few partitions do not make fat bars. */
const placesMin = 12;

/** A bar for each partition, from zero. The pointer or the arrow keys choose one to read. */
export function Plot({ title, points, format }: Props) {
  const [, navigate] = useLocation();
  const [chosen, choose] = useState<number>();
  const at = Math.min(chosen ?? Infinity, points.length - 1);
  const shown = points[at] as Point;
  const values = points.flatMap(({ value }) => value ?? []);
  const [low, high] = [Math.min(0, ...values), Math.max(0, ...values)];
  const places = Math.max(placesMin, points.length);
  const blank = places - points.length;
  const yOf = (value: number): number => (100 * (high - value)) / (high - low || 1) + (high === low ? 100 : 0);
  const reading = shown.hasFailed ? "failed" : shown.value === undefined ? "no value" : format(shown.value);

  const within = (index: number): number => Math.max(0, Math.min(points.length - 1, index));
  const point = ({ clientX, currentTarget }: PointerEvent): void => {
    const { left, width } = currentTarget.getBoundingClientRect();
    choose(within(Math.floor((places * (clientX - left)) / width) - blank));
  };
  const press = ({ key }: KeyboardEvent): void => {
    if (key === "Enter") navigate(shown.href);
    else if (key === "ArrowLeft" || key === "ArrowRight") choose(within(at + (key === "ArrowLeft" ? -1 : 1)));
  };
  return (
    <figure className="panel plot">
      <figcaption>
        <span>{title}</span>
        <strong>{reading}</strong>
        <small>{shown.label}</small>
      </figcaption>
      <div className="scale">
        <small>{format(high)}</small>
        <small>{format(low)}</small>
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
        onPointerMove={point}
        onPointerLeave={() => choose(undefined)}
        onKeyDown={press}
        onClick={() => navigate(shown.href)}
      >
        <svg viewBox={`0 0 ${places} 100`} preserveAspectRatio="none" aria-hidden="true">
          {points.map(({ label, value = 0, hasFailed }, index) => {
            const [x, top, bottom] = [blank + index, yOf(Math.max(0, value)), yOf(Math.min(0, value))];
            if (hasFailed) return <path key={label} className="failed" d={`M${x + 0.5} 0V100`} />;
            return (
              <rect
                key={label}
                className={index === at ? "chosen" : undefined}
                x={x + 0.12}
                width={0.76}
                y={top}
                height={bottom - top}
              />
            );
          })}
        </svg>
      </div>
      <div className="span">
        <small style={{ marginLeft: `${Math.min(50, (100 * blank) / places)}%` }}>
          {points.length > 1 && points[0]?.label}
        </small>
        <small>{points.at(-1)?.label}</small>
      </div>
    </figure>
  );
}
