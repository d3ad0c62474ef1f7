// Holds the task states of one mapped node's members compactly, since there may be a million. Ended states mostly
// differ only in their times and outputs, so each is a row of numbers that points to a shared prototype. Large outputs
// are dropped, and so are errors and fingerprints once too many differ. `records/members.ts` reads those again.

import { detached, sizeOfOutput } from "./abridged.js";
import { BusyMap } from "./busy-map.js";
import { settlesMember } from "./claims.js";
import type { Json } from "./json.js";
import type { Claim, EndedClaim, Progress, Versioned } from "./records.js";
import { shorten } from "./text.js";

export interface MemberClaim extends Versioned<Claim> {
  readonly member: number;
  readonly isAbridged?: true | undefined;
}

const ownFields = new Set(["first_started_at_ms", "started_at_ms", "terminated_at_ms", "output"]);
const column = { revision: 0, like: 1, firstStarted: 2, started: 3, terminated: 4, bytes: 5, isAbridged: 6 } as const;
const width = Object.keys(column).length;

const keptOutputCharacters = 64;
/** The total size of the prototypes. Past it, a new prototype keeps none of its texts. */
const likesCharacters = 256 * 1024;
/** With more open members than this, the reasons of waiting members are shortened. */
const wholeReasons = 64;
const keptReasonCharacters = 100;

const withoutTexts = { error: undefined, skip_reason: undefined, fingerprint: undefined, output_blob: undefined };

const likenessOf = (claim: EndedClaim): string =>
  JSON.stringify({ ...claim, first_started_at_ms: 0, started_at_ms: 0, terminated_at_ms: 0, output: undefined });

function agrees(claim: EndedClaim, other: EndedClaim): boolean {
  for (const field of Object.keys(claim) as (keyof EndedClaim)[]) {
    const value = claim[field];
    if (value === other[field] || ownFields.has(field)) continue;
    if (typeof value !== "object" || JSON.stringify(value) !== JSON.stringify(other[field])) return false;
  }
  return true;
}

const timeOf = (cell: number): number | undefined => (Number.isNaN(cell) ? undefined : cell);

export class MemberClaims {
  private readonly notEnded = new BusyMap<number, MemberClaim>();
  private readonly likes: EndedClaim[] = [];
  private readonly likesByText = new Map<string, number>();
  private likesSize = 0;
  /** The outputs that differ from their prototype's. */
  private readonly outputs = new Map<number, Json | undefined>();
  /** A row for each member. Its revision is 0 unless the member has ended. */
  private rows = new Float64Array(0);
  private length = 0;

  get(member: number): MemberClaim | undefined {
    const like = this.likeOf(member);
    if (!like) return this.notEnded.get(member);
    const value = {
      ...like,
      first_started_at_ms: timeOf(this.cell(member, column.firstStarted)),
      started_at_ms: timeOf(this.cell(member, column.started)),
      terminated_at_ms: this.cell(member, column.terminated),
      output: this.outputs.has(member) ? this.outputs.get(member) : like.output,
    };
    const isAbridged = this.cell(member, column.isAbridged) === 1 || undefined;
    return { member, value, revision: this.cell(member, column.revision), isAbridged };
  }

  set(member: number, { value, revision }: Versioned<Claim>): void {
    this.makeRoomFor(member);
    const row = member * width;
    this.outputs.delete(member);
    if (value.state !== "ended") {
      this.rows[row + column.revision] = 0;
      this.notEnded.set(member, this.keptOpen({ member, value, revision }));
      return;
    }
    this.notEnded.take(member);
    const isLarge = (value.output?.length ?? 0) > keptOutputCharacters;
    const output = isLarge ? undefined : value.output;
    const whole = this.placeOfLike(value, output, this.likesSize < likesCharacters);
    const like = whole ?? this.placeOfLike({ ...value, ...withoutTexts }, output, true) ?? 0;
    if (output !== this.likes[like]?.output) this.outputs.set(member, output && detached(output));
    this.rows[row + column.bytes] = sizeOfOutput(value);
    this.rows[row + column.isAbridged] = Number(isLarge || whole === undefined);
    this.rows[row + column.revision] = revision;
    this.rows[row + column.like] = like;
    this.rows[row + column.firstStarted] = value.first_started_at_ms ?? Number.NaN;
    this.rows[row + column.started] = value.started_at_ms ?? Number.NaN;
    this.rows[row + column.terminated] = value.terminated_at_ms;
  }

  /** Returns the size of a member's output, or 0 if it has not ended. */
  bytesOf(member: number): number {
    return this.likeOf(member) ? this.cell(member, column.bytes) : 0;
  }

  /** Returns the members that have not ended. */
  open(): MemberClaim[] {
    return this.notEnded.values();
  }

  *all(): Generator<MemberClaim> {
    for (let member = 0; member < this.length; member++) {
      const claim = this.get(member);
      if (claim) yield claim;
    }
  }

  /** Counts the members whose outcome counts for `parent`, the state of their node. */
  countSettled(parent: Progress): number {
    let count = 0;
    for (let member = 0; member < this.length; member++) {
      const like = this.likeOf(member);
      // The member's own time matters only for a result from an earlier rerun.
      if (like && settlesMember(like.rerun === parent.rerun ? like : this.get(member)?.value, parent)) count++;
    }
    return count;
  }

  private keptOpen(claim: MemberClaim): MemberClaim {
    const { value } = claim;
    if (value.state !== "waiting" || value.reason.length <= keptReasonCharacters || this.notEnded.size < wholeReasons)
      return claim;
    return {
      ...claim,
      value: { ...value, reason: detached(shorten(value.reason, keptReasonCharacters)) },
      isAbridged: true,
    };
  }

  private placeOfLike(claim: EndedClaim, output: Json | undefined, mayAdd: boolean): number | undefined {
    const last = this.likes.at(-1);
    if (last && agrees(claim, last) && agrees(last, claim)) return this.likes.length - 1;
    const text = likenessOf(claim);
    if (mayAdd && !this.likesByText.has(text)) {
      this.likesByText.set(text, this.likes.push({ ...claim, output }) - 1);
      this.likesSize += text.length;
    }
    return this.likesByText.get(text);
  }

  private cell(member: number, offset: number): number {
    return this.rows[member * width + offset] ?? 0;
  }

  private likeOf(member: number): EndedClaim | undefined {
    return this.cell(member, column.revision) > 0 ? this.likes[this.cell(member, column.like)] : undefined;
  }

  private makeRoomFor(member: number): void {
    this.length = Math.max(this.length, member + 1);
    if (this.length * width <= this.rows.length) return;
    const rows = new Float64Array(2 * this.length * width);
    rows.set(this.rows);
    this.rows = rows;
  }
}
