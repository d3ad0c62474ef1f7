// The part of a log that is in memory. It moves as the user scrolls, and its size is bounded.
import { useCallback, useEffect, useRef, useState } from "react";
import { get } from "../../api/client.js";
import type { Api } from "../../api/types.js";

type Page = Api["LogPage"];

export type Selection = Partial<Pick<Page, "member" | "rerun" | "attempt">>;

export interface LogWindow {
  readonly pages: readonly Page[];
  /** The number of lines added before the original first line, minus those dropped. */
  readonly shift: number;
  /** The line that the last jump targeted, before any shift. Each jump creates a new object. */
  readonly aim: { readonly line: number | "end" };
}

const heldCharacters = 1_500_000;
const mergedCharacters = 65_536;

const lineEnds = ({ text }: Page): number => text.split("\n").length - 1;
const isOverfull = (pages: readonly Page[]): boolean =>
  pages.length > 2 && pages.reduce((sum, { text }) => sum + text.length, 0) > heldCharacters;

function withEarlier({ pages, shift, aim }: LogWindow, page: Page): LogWindow {
  const kept = [page, ...pages];
  while (isOverfull(kept)) kept.push({ ...(kept.splice(-2)[0] as Page), has_later: true });
  return { pages: kept, shift: shift + lineEnds(page), aim };
}

function withLater({ pages, shift, aim }: LogWindow, page: Page): LogWindow {
  const last = pages.at(-1) as Page;
  const isSmall = last.text.length < mergedCharacters;
  const kept = isSmall
    ? pages.with(-1, { ...page, text: last.text + page.text, start: last.start, has_earlier: last.has_earlier })
    : [...pages, page];
  let dropped = 0;
  while (isOverfull(kept)) dropped += lineEnds(kept.shift() as Page);
  return { pages: kept, shift: shift - dropped, aim };
}

export function useLogWindow(path: string, { member, rerun, attempt }: Selection) {
  const [loaded, setLoaded] = useState<LogWindow>();
  const [error, setError] = useState<Error | null>(null);
  const reading = useRef<AbortController>(undefined);

  const read = useCallback(
    async (query: Record<string, number | undefined>, use: (page: Page) => LogWindow): Promise<void> => {
      reading.current?.abort();
      const own = new AbortController();
      reading.current = own;
      const page = await get<Page>(path, { member, rerun, attempt, ...query }, own.signal).catch(
        (failure: Error) => failure,
      );
      if (own.signal.aborted) return;
      reading.current = undefined;
      setError(page instanceof Error ? page : null);
      if (!(page instanceof Error)) setLoaded(use(page));
    },
    [path, member, rerun, attempt],
  );

  /** Jumps to a position, or else to the end. */
  const jump = useCallback(
    (after?: number, line = 0) =>
      read({ after }, (page) => ({ pages: [page], shift: 0, aim: { line: after === undefined ? "end" : line } })),
    [read],
  );
  useEffect(() => {
    void jump();
    return () => reading.current?.abort();
  }, [jump]);

  const extend = useCallback(
    (side: "earlier" | "later"): void => {
      const edge = loaded?.pages.at(side === "earlier" ? 0 : -1);
      if (!loaded || !edge || reading.current) return;
      // Keep reading the same attempt, even if a later one has begun.
      const same = { member: edge.member, rerun: edge.rerun, attempt: edge.attempt };
      if (side === "earlier") void read({ ...same, up_to: edge.start }, (page) => withEarlier(loaded, page));
      else void read({ ...same, after: edge.end }, (page) => withLater(loaded, page));
    },
    [read, loaded],
  );
  return { loaded, error, jump, extend };
}
