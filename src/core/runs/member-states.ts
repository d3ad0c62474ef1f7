// Holds the task states of one mapped node's members compactly, since there may be a million. Ended states mostly
// differ only in their times and outputs, so each is a row of numbers that points to a shared prototype. Large outputs
// are dropped, and so are errors and fingerprints once too many differ. `fullTaskState` reads those again.

import { ChurnMap } from "../../util/collections/churn-map.js";
import type { Json } from "../../util/json/text.js";
import { shorten } from "../../util/text.js";
import type { EndedTaskState, TaskProgress, TaskState, Versioned } from "../records/records.js";
import { isMemberDone } from "./task-state.js";
import { copyString, sizeOfOutput } from "./trimmed-records.js";

export interface MemberState extends Versioned<TaskState> {
  readonly member: number;
  readonly isTrimmed?: true;
}

const ownFields = new Set(["first_started_at_ms", "started_at_ms", "terminated_at_ms", "output"]);
const column = { revision: 0, prototype: 1, firstStarted: 2, started: 3, ended: 4, bytes: 5, isTrimmed: 6 } as const;
const width = Object.keys(column).length;

const keptOutputCharacters = 64;
/** The most text in all prototypes. Past it, a new prototype keeps none of its texts. */
const prototypeCharactersMax = 256 * 1024;
/** How many members may be open before the reasons of waiting ones are shortened. */
const wholeReasons = 64;
const keptReasonCharacters = 100;

const withoutTexts = { error: undefined, skip_reason: undefined, fingerprint: undefined, output_blob: undefined };

const prototypeText = (state: EndedTaskState): string =>
  JSON.stringify({ ...state, first_started_at_ms: 0, started_at_ms: 0, terminated_at_ms: 0, output: undefined });

function agrees(state: EndedTaskState, other: EndedTaskState): boolean {
  for (const field of Object.keys(state) as (keyof EndedTaskState)[]) {
    const value = state[field];
    if (value === other[field] || ownFields.has(field)) continue;
    if (typeof value !== "object" || JSON.stringify(value) !== JSON.stringify(other[field])) return false;
  }
  return true;
}

const timeInCell = (cell: number): number | undefined => (Number.isNaN(cell) ? undefined : cell);

export class MemberStates {
  private readonly notEnded = new ChurnMap<number, MemberState>();
  private readonly prototypes: EndedTaskState[] = [];
  private readonly prototypesByText = new Map<string, number>();
  private prototypesSize = 0;
  /** The outputs that differ from their prototype's. */
  private readonly outputs = new Map<number, Json | undefined>();
  /** A row for each member. Its revision is 0 unless the member has ended. */
  private rows = new Float64Array(0);
  private length = 0;

  get(member: number): MemberState | undefined {
    const prototype = this.prototypeOf(member);
    if (!prototype) return this.notEnded.get(member);
    const value = {
      ...prototype,
      first_started_at_ms: timeInCell(this.cell(member, column.firstStarted)),
      started_at_ms: timeInCell(this.cell(member, column.started)),
      terminated_at_ms: this.cell(member, column.ended),
      output: this.outputs.has(member) ? this.outputs.get(member) : prototype.output,
    };
    const isTrimmed = this.cell(member, column.isTrimmed) === 1 || undefined;
    return { member, value, revision: this.cell(member, column.revision), isTrimmed };
  }

  set(member: number, { value, revision }: Versioned<TaskState>): void {
    this.makeRoomFor(member);
    const row = member * width;
    this.outputs.delete(member);
    if (value.state !== "ended") {
      this.rows[row + column.revision] = 0;
      this.notEnded.set(member, this.trimOpen({ member, value, revision }));
      return;
    }
    this.notEnded.take(member);
    const isLarge = (value.output?.length ?? 0) > keptOutputCharacters;
    const output = isLarge ? undefined : value.output;
    const whole = this.indexOfPrototype(value, output, this.prototypesSize < prototypeCharactersMax);
    const prototype = whole ?? this.indexOfPrototype({ ...value, ...withoutTexts }, output, true) ?? 0;
    if (output !== this.prototypes[prototype]?.output) this.outputs.set(member, output && copyString(output));
    this.rows[row + column.bytes] = sizeOfOutput(value);
    this.rows[row + column.isTrimmed] = Number(isLarge || whole === undefined);
    this.rows[row + column.revision] = revision;
    this.rows[row + column.prototype] = prototype;
    this.rows[row + column.firstStarted] = value.first_started_at_ms ?? Number.NaN;
    this.rows[row + column.started] = value.started_at_ms ?? Number.NaN;
    this.rows[row + column.ended] = value.terminated_at_ms;
  }

  bytesOf(member: number): number {
    return this.prototypeOf(member) ? this.cell(member, column.bytes) : 0;
  }

  open(): MemberState[] {
    return this.notEnded.values();
  }

  *all(): Generator<MemberState> {
    for (let member = 0; member < this.length; member++) {
      const state = this.get(member);
      if (state) yield state;
    }
  }

  /** Counts the members whose outcome counts for `parent`, the state of their node. */
  countDone(parent: TaskProgress): number {
    let count = 0;
    for (let member = 0; member < this.length; member++) {
      const prototype = this.prototypeOf(member);
      // The member's own time matters only for a result from an earlier rerun.
      if (prototype && isMemberDone(prototype.rerun === parent.rerun ? prototype : this.get(member)?.value, parent))
        count++;
    }
    return count;
  }

  private trimOpen(state: MemberState): MemberState {
    const { value } = state;
    if (value.state !== "waiting" || value.reason.length <= keptReasonCharacters || this.notEnded.size < wholeReasons)
      return state;
    return {
      ...state,
      value: { ...value, reason: copyString(shorten(value.reason, keptReasonCharacters)) },
      isTrimmed: true,
    };
  }

  private indexOfPrototype(state: EndedTaskState, output: Json | undefined, mayAdd: boolean): number | undefined {
    const last = this.prototypes.at(-1);
    if (last && agrees(state, last) && agrees(last, state)) return this.prototypes.length - 1;
    const text = prototypeText(state);
    if (mayAdd && !this.prototypesByText.has(text)) {
      this.prototypesByText.set(text, this.prototypes.push({ ...state, output }) - 1);
      this.prototypesSize += text.length;
    }
    return this.prototypesByText.get(text);
  }

  private cell(member: number, offset: number): number {
    return this.rows[member * width + offset] ?? 0;
  }

  private prototypeOf(member: number): EndedTaskState | undefined {
    return this.cell(member, column.revision) > 0 ? this.prototypes[this.cell(member, column.prototype)] : undefined;
  }

  private makeRoomFor(member: number): void {
    this.length = Math.max(this.length, member + 1);
    if (this.length * width <= this.rows.length) return;
    const rows = new Float64Array(2 * this.length * width);
    rows.set(this.rows);
    this.rows = rows;
  }
}
