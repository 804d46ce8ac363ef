const QUANTITY =
  /^\+?(?=\.?\d)(?<whole>\d{0,40})(\.(?<fraction>\d{0,40}))?((?<binary>[KMGTPE])i|[eE](?<exponent>[+-]?\d\d?)|(?<decimal>[numkMGTPE]))?$/;
/** In steps of a thousand, from 10^-9. */
const DECIMAL_SUFFIXES = ['n', 'u', 'm', '', 'k', 'M', 'G', 'T', 'P', 'E'];

/**
 * Divides a Kubernetes quantity, such as "3920m", "1.5Gi" or "129e6", by `unit`, with exact arithmetic, and rounds
 * down. Undefined if `text` is not a non-negative quantity.
 */
export function parseQuantity(text: string, unit = 1): { value: number; isExact: boolean } | undefined {
  const groups = QUANTITY.exec(text.trim())?.groups;
  if (!groups) return undefined;
  const { whole = '', fraction = '', binary, exponent = '0', decimal = '' } = groups;
  const scale = 3 * DECIMAL_SUFFIXES.indexOf(decimal) - 9 + Number(exponent) - fraction.length;
  const binaryFactor = 1024n ** BigInt(binary ? 'KMGTPE'.indexOf(binary) + 1 : 0);
  const numerator = BigInt(whole + fraction) * binaryFactor * 10n ** BigInt(Math.max(scale, 0));
  const denominator = BigInt(unit) * 10n ** BigInt(Math.max(-scale, 0));
  return { value: Number(numerator / denominator), isExact: numerator % denominator === 0n };
}
