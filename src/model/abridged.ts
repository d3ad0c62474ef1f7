// A process may have thousands of records in view at once, each with an output of up to 250 KiB. So it keeps where such
// an output is, and `records/outputs.ts` reads it again when a task needs it.
import type { Claim, NodeRecord, StoredOutput } from "./records.js";

/** About what the rest of a record takes. */
const keptCharacters = 512;

const isLarge = ({ output }: StoredOutput): boolean => output !== undefined && output.length > keptCharacters;

/** `key` is where the record was read. */
export function abridgedRecord(record: NodeRecord, key: string): NodeRecord {
  if (!isLarge(record)) return record;
  const { run, node, rerun } = record;
  return { ...record, output: undefined, output_in: { key, run, node, rerun, bytes: sizeOfOutput(record) } };
}

/** A node's claim has its output only to be copied to the record, for which it is read again. */
export const abridgedClaim = (claim: Claim): Claim =>
  claim.state === "ended" && isLarge(claim) ? { ...claim, output: undefined } : claim;

export const sizeOfOutput = ({ output, output_blob, output_in }: StoredOutput): number =>
  output_blob?.bytes ?? output_in?.bytes ?? Buffer.byteLength(output ?? "");

/** A slice of a string keeps all of that in memory, and a copy does not. */
export const detached = <Text extends string>(text: Text): Text => Buffer.from(text).toString() as Text;
