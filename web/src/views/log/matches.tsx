import { useInfiniteQuery } from "@tanstack/react-query";
import { useEffect } from "react";
import { get } from "../../api/client.js";
import type { Api } from "../../api/types.js";
import { plural } from "../../format.js";
import { Failure } from "../../parts/loaded.js";
import { Line } from "./line.js";
import type { Selection } from "./window.js";

interface Props {
  readonly path: string;
  readonly selection: Selection;
  readonly sought: string;
  readonly jump: (after: number, line: number) => void;
}

const matchesAtOnce = 100;
const matchesShown = 500;

/** The server searches the whole log, a stretch for each request, until there is enough to show. */
export function Matches({ path, selection, sought, jump }: Props) {
  const { data, error, refetch, hasNextPage, fetchNextPage, isFetching } = useInfiniteQuery({
    queryKey: ["search", path, selection, sought],
    queryFn: ({ pageParam, signal }) =>
      get<Api["LogMatches"]>(`${path}/search`, { ...selection, q: sought, cursor: pageParam }, signal),
    initialPageParam: "",
    getNextPageParam: ({ next }) => next,
    refetchInterval: false,
    refetchOnWindowFocus: false,
    gcTime: 0,
  });
  const matches = data?.pages.flatMap(({ items }) => items).slice(0, matchesShown) ?? [];
  const goesOn = hasNextPage && matches.length < matchesAtOnce && !error;
  // Each page that comes is the cue for the next.
  useEffect(() => void (goesOn && fetchNextPage({ cancelRefetch: false })), [goesOn, data, fetchNextPage]);
  if (error) return <Failure error={error} retry={refetch} />;
  const isWhole = !hasNextPage && matches.length < matchesShown;
  const count = isWhole
    ? `${plural(matches.length, "line")} in the whole log`
    : `The first ${matches.length} lines; a longer text finds fewer`;
  return (
    <div className="matches">
      <p role="status">{isFetching || goesOn ? "Searching…" : count}</p>
      {matches.length > 0 && (
        <ul>
          {matches.map(({ after, line, excerpt }) => (
            <li key={`${after} ${line} ${excerpt}`}>
              <button type="button" onClick={() => jump(after, line)}>
                <Line text={excerpt} lead="" sought={sought} />
              </button>
            </li>
          ))}
        </ul>
      )}
    </div>
  );
}
