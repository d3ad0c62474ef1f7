// Renders a log line with a terminal's colours. Its content is never interpreted as HTML.
// biome-ignore-all lint/suspicious/noControlCharactersInRegex: terminal codes are control characters.
// biome-ignore-all lint/suspicious/noArrayIndexKey: a line's pieces have no identity besides their order.
import Anser from "anser";
import { memo, type ReactNode } from "react";

const charactersMax = 4000;
const linesLookedBack = 100;
const colourCodes = /\u001b\[[\d;]*m/g;
const otherCodes =
  /\u001b\][^\u0007\u001b]*(?:\u0007|\u001b\\)?|\u001b\[[\d;?]*[A-Za-ln-z]|[\u0000-\u0008\u000b-\u001a\u001c-\u001f\u007f]/g;

/** Returns the colour codes from earlier lines that are still in effect. */
export function coloursBefore(lines: readonly string[], index: number): string {
  let codes = "";
  for (let at = index - 1; at >= Math.max(0, index - linesLookedBack); at--) {
    for (const code of (lines[at]?.slice(-charactersMax).match(colourCodes) ?? []).reverse()) {
      if (/\[0*m/.test(code) || codes.length > 100) return codes;
      codes = code + codes;
    }
  }
  return codes;
}

function colourOf(name: string | null, exact: string | null): string | undefined {
  if (!name) return undefined;
  if (name === "ansi-truecolor") return `rgb(${exact})`;
  const index = Number(/^ansi-palette-(\d+)$/.exec(name)?.[1]);
  if (Number.isNaN(index)) return `var(--${name.replace("bright-", "")})`;
  const level = (step: number): number => (step % 6 === 0 ? 0 : 55 + 40 * (step % 6));
  const levels =
    index >= 232
      ? Array(3).fill(8 + 10 * (index - 232))
      : [36, 6, 1].map((size) => level(Math.floor((index - 16) / size)));
  return `rgb(${levels.join()})`;
}

function marked(text: string, sought: string): ReactNode {
  if (sought === "") return text;
  const pieces = text.split(new RegExp(`(${sought.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "i"));
  return pieces.map((piece, at) => (at % 2 === 1 ? <mark key={at}>{piece}</mark> : piece));
}

const indexOfMatch = (sought: string, text: string): number => text.toLowerCase().indexOf(sought.toLowerCase());

/** Returns the part of a line around a match, without colours. */
function around(sought: string, text: string): string | undefined {
  const plain = text.replace(colourCodes, "").replaceAll("\r", " ");
  const found = indexOfMatch(sought, plain);
  if (found === -1) return undefined;
  const from = Math.max(0, found - charactersMax / 2);
  const part = plain.slice(from, from + charactersMax).replace(otherCodes, "");
  return `${from > 0 ? "… " : ""}${part}${plain.length > from + charactersMax ? " …" : ""}`;
}

export const Line = memo(({ text, lead, sought }: { text: string; lead: string; sought: string }) => {
  // A progress bar redraws its line after a carriage return.
  const drawn = text.replace(/\r$/, "").split("\r").at(-1) ?? "";
  const pieces = Anser.ansiToJson(lead + drawn.slice(0, charactersMax).replace(otherCodes, ""), {
    use_classes: true,
    remove_empty: true,
  });
  // A match may lie beyond the cut, in overwritten text, or across two colours.
  const isMarked = sought === "" || pieces.some(({ content }) => indexOfMatch(sought, content) !== -1);
  const instead = isMarked ? undefined : around(sought, text);
  if (instead !== undefined) return <span>{marked(instead, sought)}</span>;
  return (
    <>
      {pieces.map(({ content, fg, bg, fg_truecolor, bg_truecolor, decorations }, at) => {
        const background = bg === "ansi-black" ? undefined : colourOf(bg, bg_truecolor);
        const style = { color: background ? "var(--terminal)" : colourOf(fg, fg_truecolor), background };
        return (
          <span key={at} className={decorations.join(" ") || undefined} style={style}>
            {marked(content, sought)}
          </span>
        );
      })}
      {drawn.length > charactersMax && <span className="dim"> … the download has the rest of this line</span>}
    </>
  );
});
