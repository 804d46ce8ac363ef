export function range(length: number): number[] {
  return Array.from({ length }, (_, index) => index);
}

export function sum(amounts: Iterable<number>): number {
  let total = 0;
  for (const amount of amounts) total += amount;
  return total;
}

/** By the nearest-rank method. 0 if `values` is empty. */
export function computeQuantile(values: readonly number[], fraction: number): number {
  return Float64Array.from(values).sort()[Math.ceil(fraction * values.length) - 1] ?? 0;
}

/** Lexicographic order. */
export function compareNumberLists(a: readonly number[], b: readonly number[]): number {
  for (let index = 0; index < a.length && index < b.length; index++) {
    if (a[index] !== b[index]) return (a[index] as number) - (b[index] as number);
  }
  return a.length - b.length;
}
