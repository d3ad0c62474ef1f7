// Reads what a native binary needs of the system, as `{ cpu, libraries, versions }`.
// objdump and otool each read one system's binaries, and a machine that builds for all systems may have neither.

const textAt = (bytes, start) => bytes.toString("latin1", start, bytes.indexOf(0, start));

const elfCpus = { 62: "x64", 183: "arm64" };
const [dynamicSection, neededVersionsSection, neededTag] = [6, 0x6ffffffe, 1];

/** Each version is a set of symbols, such as GLIBC_2.28. */
function readElf(bytes) {
  const [u16, u32] = [(at) => bytes.readUInt16LE(at), (at) => bytes.readUInt32LE(at)];
  const sections = Array.from({ length: u16(60) }, (_, index) => {
    const at = u32(40) + index * u16(58);
    return { type: u32(at + 4), start: u32(at + 24), size: u32(at + 32), names: u32(at + 40), count: u32(at + 44) };
  });
  const [libraries, versions] = [[], []];
  for (const { type, start, size, names, count } of sections) {
    const nameAt = (at) => textAt(bytes, sections[names].start + u32(at));
    if (type === dynamicSection)
      for (let at = start; at < start + size; at += 16) if (u32(at) === neededTag) libraries.push(nameAt(at + 8));
    if (type !== neededVersionsSection) continue;
    for (let library = start, left = count; left > 0; left--, library += u32(library + 12)) {
      for (let at = library + u32(library + 8), more = u16(library + 2); more > 0; more--, at += u32(at + 12))
        versions.push(nameAt(at + 8));
    }
  }
  return { cpu: elfCpus[u16(18)], libraries, versions };
}

const machCpus = { 16777223: "x64", 16777228: "arm64" };
const loadLibrary = 0xc;
/** Where the lowest version of macOS is, in the older and the newer load command that gives it. */
const lowestVersionAt = { 36: 8, 50: 12 };

/** The one version is that of macOS, such as MACOS_13.5. */
function readMachO(bytes) {
  const u32 = (at) => bytes.readUInt32LE(at);
  const [libraries, versions] = [[], []];
  for (let at = 32, left = u32(16); left > 0; left--, at += u32(at + 4)) {
    if (u32(at) === loadLibrary) libraries.push(textAt(bytes, at + u32(at + 8)));
    const version = lowestVersionAt[u32(at)] && u32(at + lowestVersionAt[u32(at)]);
    if (version) versions.push(`MACOS_${version >> 16}.${(version >> 8) & 0xff}`);
  }
  return { cpu: machCpus[u32(4)], libraries, versions };
}

/** Returns the binaries in a file: none, one, or one for each processor. */
export function binariesIn(bytes) {
  switch (bytes.toString("hex", 0, 4)) {
    case "7f454c46":
      return [readElf(bytes)];
    case "cffaedfe":
      return [readMachO(bytes)];
    case "cafebabe":
      return Array.from({ length: bytes.readUInt32BE(4) }, (_, index) =>
        readMachO(bytes.subarray(bytes.readUInt32BE(16 + index * 20))),
      );
    default:
      return [];
  }
}
