// Draws a graph in a scrolling box. Only the visible nodes and edges are in the DOM.
import { useQuery } from "@tanstack/react-query";
import { useLayoutEffect, useState } from "react";
import { Link } from "wouter";
import { Loaded } from "../components/loaded.js";
import { Name } from "../components/name.js";
import { lookOf, type State, StateIcon } from "../components/state.js";
import { Search } from "../components/text.js";
import { useViewport } from "../hooks.js";
import {
  type Box,
  boxHeight,
  boxWidthFor,
  type Edge,
  type Layout,
  type Point,
  pathOf,
  type Shape,
} from "./geometry.js";

export interface DrawingNode {
  readonly id: string;
  readonly upstreams: readonly string[];
  readonly label: string;
  readonly note: string;
  readonly href: string | undefined;
  readonly state?: State;
  /** The node belongs to another graph. */
  readonly isForeign?: boolean;
}

interface Props {
  readonly label: string;
  readonly nodes: readonly DrawingNode[];
  readonly selected?: string;
}

const stepPixels = 200;
const zooms = { least: 0.3, leastAtFirst: 0.75, most: 1.5 };
const searchedFrom = 30;
const heightMax = 520;

function arrange(shape: Shape, boxWidth: number): Promise<Layout> {
  const worker = new Worker(new URL("./layout.ts", import.meta.url), { type: "module" });
  return new Promise<Layout>((resolve, reject) => {
    worker.onmessage = ({ data }) => resolve(data);
    worker.onerror = () => reject(new Error("this graph could not be drawn; the grid and the timeline list its nodes"));
    worker.postMessage([shape, boxWidth]);
  }).finally(() => worker.terminate());
}

function Node({
  node,
  at,
  isSelected,
}: {
  readonly node: DrawingNode;
  readonly at: Box;
  readonly isSelected: boolean;
}) {
  const { label, note, state, href, isForeign } = node;
  const props = {
    className: isForeign ? "node foreign" : "node",
    style: { left: at.x, top: at.y, width: at.width, height: boxHeight },
    title: `${label}: ${note}`,
    "data-look": state && lookOf(state),
    "aria-current": isSelected || undefined,
    children: (
      <>
        {state && <StateIcon state={state} />}
        <span>
          <strong>
            <Name text={label} />
          </strong>{" "}
          <small>{note}</small>
        </span>
      </>
    ),
  };
  return href === undefined ? <div {...props} /> : <Link href={href} aria-label={`${label} ${note}`} {...props} />;
}

function Canvas({ label, nodes, selected, layout }: Props & { readonly layout: Layout }) {
  const [element, setElement] = useState<HTMLElement | null>(null);
  const viewport = useViewport(element, stepPixels);
  const [chosenZoom, setZoom] = useState<number>();
  const [search, setSought] = useState("");
  const fitting = viewport.width / layout.width;
  const zoom = chosenZoom ?? (fitting < zooms.leastAtFirst ? 0.85 : Math.min(1, fitting));

  const byId = new Map(nodes.map((node) => [node.id, node]));
  const wanted = search.trim().toLowerCase();
  const found = wanted ? (byId.get(wanted) ?? nodes.find(({ label }) => label.includes(wanted)))?.id : undefined;
  const marked = found ?? selected;
  const focus = layout.boxes.find(({ id }) => id === marked) ?? layout.boxes[0];
  useLayoutEffect(() => {
    if (!element || !focus) return;
    const [x, y] = [(focus.x + focus.width / 2) * zoom, (focus.y + boxHeight / 2) * zoom];
    const { scrollLeft, scrollTop, clientWidth, clientHeight } = element;
    if (Math.abs(x - scrollLeft - clientWidth / 2) > (clientWidth - focus.width * zoom) / 2)
      element.scrollLeft = x - clientWidth / 2;
    if (Math.abs(y - scrollTop - clientHeight / 2) > (clientHeight - boxHeight * zoom) / 2)
      element.scrollTop = y - clientHeight / 2;
  }, [element, focus, zoom]);

  const view = {
    left: (viewport.left - stepPixels) / zoom,
    top: (viewport.top - stepPixels) / zoom,
    width: (viewport.width + 3 * stepPixels) / zoom,
    height: (viewport.height + 3 * stepPixels) / zoom,
  };
  const meets = (points: readonly Point[]): boolean =>
    points.some(({ x }) => x >= view.left) &&
    points.some(({ x }) => x <= view.left + view.width) &&
    points.some(({ y }) => y >= view.top) &&
    points.some(({ y }) => y <= view.top + view.height);
  const boxes = layout.boxes.filter((box) => meets([box, { x: box.x + box.width, y: box.y + boxHeight }]));
  const inView = new Set(boxes.map(({ id }) => id));
  // In a large graph, edges that merely cross the viewport would hide the others.
  const isShown = ({ from, to, points }: Edge): boolean =>
    layout.edges.length > 500
      ? inView.has(to) && (inView.has(from) || byId.get(to)?.upstreams[0] === from)
      : meets(points);
  const isMarked = ({ from, to }: Edge): boolean => from === marked || to === marked;

  return (
    <div className="panel drawing">
      <section
        ref={setElement}
        className="canvas"
        aria-label={label}
        tabIndex={0}
        style={{ height: Math.min(heightMax, Math.max(150, layout.height) + 44) }}
      >
        <div className="extent" style={{ width: layout.width * zoom, height: layout.height * zoom }}>
          <div style={{ transform: `scale(${zoom})` }}>
            <svg aria-hidden="true" style={view} viewBox={`${view.left} ${view.top} ${view.width} ${view.height}`}>
              <path d={layout.edges.filter(isShown).map(pathOf).join("")} />
              <path
                className="marked"
                d={layout.edges
                  .filter(
                    (edge) =>
                      isMarked(edge) && (isShown(edge) || inView.has(edge.from === marked ? edge.to : edge.from)),
                  )
                  .map(pathOf)
                  .join("")}
              />
            </svg>
            {boxes.map((box) => {
              const node = byId.get(box.id);
              return node && <Node key={box.id} node={node} at={box} isSelected={box.id === marked} />;
            })}
          </div>
        </div>
      </section>
      <div className="controls">
        {wanted && !found && <span role="status">No such node</span>}
        {nodes.length >= searchedFrom && <Search label="Find a node" value={search} change={setSought} />}
        <button
          type="button"
          aria-label="Zoom out"
          disabled={zoom <= zooms.least}
          onClick={() => setZoom(Math.max(zooms.least, zoom / 1.3))}
        >
          −
        </button>
        <button
          type="button"
          aria-label="Zoom in"
          disabled={zoom >= zooms.most}
          onClick={() => setZoom(Math.min(zooms.most, zoom * 1.3))}
        >
          +
        </button>
      </div>
    </div>
  );
}

export function Drawing(props: Props) {
  const known = new Set(props.nodes.map(({ id }) => id));
  const shape: Shape = props.nodes.map(({ id, upstreams }) => [
    id,
    upstreams.filter((upstream) => known.has(upstream)),
  ]);
  const boxWidth = boxWidthFor(props.nodes.map(({ label }) => label));
  const layout = useQuery({
    queryKey: ["layout", shape, boxWidth],
    queryFn: () => arrange(shape, boxWidth),
    staleTime: Infinity,
    refetchInterval: false,
  });
  return <Loaded result={layout}>{(data) => <Canvas {...props} layout={data} />}</Loaded>;
}
