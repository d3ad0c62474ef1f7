// Derives a wheel's platform tag from its binaries, so that pip refuses a system on which they would not load.
import { basename } from "node:path";
import { binariesIn } from "./binaries.mjs";

/** Matches the libraries that every Linux with glibc has, and those of macOS itself. */
const systemLibrary = /^(lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so|ld-linux-|\/usr\/lib\/|\/System\/)/;

/** The newest symbols of the C++ runtime that the systems with each glibc have, from auditwheel's policy. */
const runtimes = [
  { GLIBC: "2.28", GLIBCXX: "3.4.24", CXXABI: "1.3.11", GCC: "7.0.0" },
  { GLIBC: "2.31", GLIBCXX: "3.4.28", CXXABI: "1.3.12", GCC: "7.0.0" },
  { GLIBC: "2.34", GLIBCXX: "3.4.29", CXXABI: "1.3.13", GCC: "7.0.0" },
  { GLIBC: "2.35", GLIBCXX: "3.4.30", CXXABI: "1.3.13", GCC: "12.0.0" },
  { GLIBC: "2.39", GLIBCXX: "3.4.33", CXXABI: "1.3.15", GCC: "14.0.0" },
];

const compare = (a, b) => a.localeCompare(b, "en", { numeric: true });
const newest = (versions) => versions.toSorted(compare).at(-1);

function linuxTag(needed, cpu) {
  const runtime = runtimes.find((has) =>
    ["GLIBCXX", "CXXABI", "GCC"].every((name) => compare(needed(name), has[name]) <= 0),
  );
  if (!runtime) throw new Error(`no known system has GLIBCXX_${needed("GLIBCXX")}; add one to ${import.meta.url}`);
  const glibc = newest([needed("GLIBC"), runtime.GLIBC]);
  return `manylinux_${glibc.replace(".", "_")}_${cpu === "x64" ? "x86_64" : "aarch64"}`;
}

function macTag(needed, cpu) {
  const [major, minor] = needed("MACOS").split(".").map(Number);
  // pip knows only whole versions from macOS 11 on, so 13.5 has to become 14.
  return `macosx_${Math.max(11, minor > 0 ? major + 1 : major)}_0_${cpu === "x64" ? "x86_64" : "arm64"}`;
}

/** @throws if a binary is for another processor, or needs a library that neither the files nor the system have. */
export function platformTag(files, platform) {
  const [os, cpu] = platform.split("-");
  const names = new Set(files.map(([path]) => basename(path)));
  const versions = files.flatMap(([path, { bytes }]) => {
    const binaries = binariesIn(bytes);
    if (binaries.length === 0) return [];
    const binary = binaries.find((each) => each.cpu === cpu);
    if (!binary) throw new Error(`${path} is not for ${platform}`);
    const missing = binary.libraries.filter((name) => !systemLibrary.test(name) && !names.has(basename(name)));
    if (missing.length > 0) throw new Error(`${path} needs ${missing.join(", ")}, which other machines may lack`);
    return binary.versions;
  });
  const needed = (name) => newest(["0", ...versions.flatMap((each) => each.match(`^${name}_([\\d.]+)$`)?.[1] ?? [])]);
  return os === "linux" ? linuxTag(needed, cpu) : macTag(needed, cpu);
}
