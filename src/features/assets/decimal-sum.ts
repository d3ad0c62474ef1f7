/** The largest exponent that is summed exactly. Beyond it, a sum has too many digits to be useful. */
const exponentMax = 400;

function partsOf(text: string): { digits: bigint; exponent: number } {
  const [, whole = "0", fraction = "", exponent = "0"] = /^(-?\d+)(?:\.(\d+))?(?:e([-+]?\d+))?$/i.exec(text) ?? [];
  return { digits: BigInt(whole + fraction), exponent: Number(exponent) - fraction.length };
}

/** Adds JSON numbers exactly, as text, since doubles would round them. */
export function sumOfDecimals(texts: readonly string[]): string {
  if (texts.length === 1) return texts[0] as string;
  const parts = texts.map(partsOf);
  if (parts.some(({ exponent }) => Math.abs(exponent) > exponentMax))
    return String(texts.reduce((sum, text) => sum + Number(text), 0));
  const places = parts.reduce((most, { exponent }) => Math.max(most, -exponent), 0);
  const sum = parts.reduce((total, { digits, exponent }) => total + digits * 10n ** BigInt(exponent + places), 0n);
  const digits = String(sum < 0n ? -sum : sum).padStart(places + 1, "0");
  const fraction = digits.slice(digits.length - places).replace(/0+$/, "");
  return `${sum < 0n ? "-" : ""}${digits.slice(0, digits.length - places)}${fraction && `.${fraction}`}`;
}
