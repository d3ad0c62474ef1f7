import { useVirtualizer } from "@tanstack/react-virtual";
import { useEffect, useLayoutEffect, useMemo, useRef } from "react";
import { coloursBefore, Line } from "./line.js";
import type { LogWindow } from "./window.js";

interface Props {
  readonly loaded: LogWindow;
  readonly sought: string;
  readonly extend: (side: "earlier" | "later") => void;
}

const lineHeight = 20;
const nearLines = 150;
const followMs = 400;

/** Scrolls sideways. The list keeps that width, since the browser would scroll back whenever no long line is drawn. */
function scrollSideways(list: HTMLElement, left: number): void {
  list.style.setProperty("--left", `${left}px`);
  list.scrollLeft = left;
}

/** Shows the loaded lines of a log. While the reader is at the end, the list stays there as the log grows. */
export function Lines({ loaded: { pages, shift, aim }, sought, extend }: Props) {
  const lines = useMemo(
    () =>
      pages
        .map(({ text }) => text)
        .join("")
        .replace(/\n$/, "")
        .split("\n"),
    [pages],
  );
  const scroller = useRef<HTMLElement>(null);
  const list = useVirtualizer({
    count: lines.length,
    getScrollElement: () => scroller.current,
    estimateSize: () => lineHeight,
    overscan: 12,
  });
  const [head, tail] = [pages[0], pages.at(-1)];

  const placed = useRef({ aim: undefined as typeof aim | undefined, shift, top: 0, isFollowing: false });
  // New lines move the end.
  useLayoutEffect(() => {
    const [element, last] = [scroller.current, placed.current];
    if (!element) return;
    const isFollowing = aim === last.aim ? last.isFollowing : aim.line === "end";
    if (isFollowing) element.scrollTop = element.scrollHeight;
    else if (aim !== last.aim) element.scrollTop = Number(aim.line) * lineHeight - element.clientHeight / 3;
    else if (shift !== last.shift) element.scrollTop = last.top + (shift - last.shift) * lineHeight;
    placed.current = { aim, shift, top: element.scrollTop, isFollowing };
  }, [aim, shift, lines]);
  const scrolled = ({ scrollTop, scrollLeft, scrollHeight, clientHeight, style }: HTMLElement): void => {
    style.setProperty("--left", `${scrollLeft}px`);
    const isAtEnd = scrollHeight - scrollTop - clientHeight < lineHeight;
    const { isFollowing } = placed.current;
    Object.assign(placed.current, { top: scrollTop, isFollowing: isAtEnd && (isFollowing || !tail?.has_later) });
  };

  const shown = list.getVirtualItems();
  // A match may be far along its line, which is drawn only once the list has scrolled to it.
  const revealed = useRef<typeof aim>(undefined);
  useLayoutEffect(() => {
    const element = scroller.current;
    if (!element || revealed.current === aim) return;
    const isMatch = sought !== "" && aim.line !== "end";
    const line = element.querySelector(".aimed");
    if (isMatch && !line) return;
    revealed.current = aim;
    const { offsetLeft = 0, offsetWidth = 0 } = line?.querySelector("mark") ?? {};
    scrollSideways(element, offsetLeft + offsetWidth < element.clientWidth ? 0 : offsetLeft - element.clientWidth / 3);
  });
  // Loads more lines when those on screen come near either end.
  useEffect(() => {
    const { scrollTop = 0, scrollHeight = 0, clientHeight = 0 } = scroller.current ?? {};
    const isNearEnd = scrollHeight - scrollTop - clientHeight < nearLines * lineHeight;
    // Both ends of a few very long lines are near, and reading on would drop what is being read.
    const hasRoom = lines.length > 3 * nearLines || pages.length < 4;
    if (head?.has_earlier && scrollTop < nearLines * lineHeight && hasRoom) extend("earlier");
    else if (tail?.has_later && isNearEnd && hasRoom) extend("later");
    if (!tail?.open || !isNearEnd) return;
    const timer = window.setInterval(() => extend("later"), followMs);
    return () => window.clearInterval(timer);
  }, [extend, shown[0]?.index, head, tail, pages, lines]);

  return (
    <section
      ref={scroller}
      className="lines"
      aria-label="Log"
      tabIndex={0}
      onScroll={({ currentTarget }) => scrolled(currentTarget)}
    >
      {lines.length === 1 && lines[0] === "" && (
        <p className="dim">Nothing yet. What the task writes to stderr appears here.</p>
      )}
      <div style={{ height: list.getTotalSize() }}>
        {shown.map(({ index, start }) => (
          <div
            key={index - shift}
            className={sought && index - shift === aim.line ? "aimed" : undefined}
            style={{ top: start }}
          >
            <Line text={lines[index] ?? ""} lead={coloursBefore(lines, index)} sought={sought} />
          </div>
        ))}
      </div>
    </section>
  );
}
