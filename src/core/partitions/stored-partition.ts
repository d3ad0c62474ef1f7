// Encodes a partition as one part of a store key, which allows only letters, digits and `- _ =`. A partition key stays
// as it is up to its first other character. A second `=` follows, and then the rest at 21 bits for each character. That
// way 200 emoji fit beside the longest asset name, which they would not as escaped UTF-8.

/** The digits are in ASCII order, so that packed text sorts as the original does. */
const digits = "-0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ_abcdefghijklmnopqrstuvwxyz";
const [digitBits, characterBits] = [6, 21];
const lastCodePoint = 0x10ffff;

/** Regroups bits into groups of another size. Bits that are left over are padded with zeros into one more group. */
function regrouped(values: readonly number[], fromBits: number, toBits: number): number[] {
  const groups: number[] = [];
  let [held, count] = [0, 0];
  for (const value of values) {
    held = (held << fromBits) | value;
    for (count += fromBits; count >= toBits; count -= toBits) groups.push((held >> (count - toBits)) % 2 ** toBits);
    held %= 2 ** count;
  }
  return count > 0 ? [...groups, held << (toBits - count)] : groups;
}

export function storedPartition(partition: string): string {
  const [, plain, rest] = /^([^=]*=[\w-]*)([^\w-].*)$/s.exec(partition) ?? [];
  if (rest === undefined) return partition;
  const codePoints = Array.from(rest, (character) => character.codePointAt(0) ?? 0);
  const packed = regrouped(codePoints, characterBits, digitBits).map((value) => digits[value]);
  return `${plain}=${packed.join("")}`;
}

export function partitionFromStored(name: string): string {
  const [, plain, packed] = /^([^=]*=[\w-]*)=([\w-]+)$/.exec(name) ?? [];
  if (packed === undefined) return name;
  const values = Array.from(packed, (digit) => digits.indexOf(digit));
  const length = Math.floor((packed.length * digitBits) / characterBits);
  const codePoints = regrouped(values, digitBits, characterBits).slice(0, length);
  return codePoints.some((each) => each > lastCodePoint) ? name : plain + String.fromCodePoint(...codePoints);
}
