import { LIMITS } from '../../domain/limits.ts';
import type { ErrorFactory } from './text.ts';

/** The expansion of each range that an ancestor's name has already fixed, keyed by the pattern up to that range. */
export type RangeBindings = ReadonlyMap<string, string>;

export interface ExpandedName {
  readonly name: string;
  readonly bindings: RangeBindings;
}

const RANGE = /\[(\d[\d,-]*)\]/g;
const NO_BINDINGS: RangeBindings = new Map();

/** Expands Slurm-style ranges, such as `node[01-16,20]`, up to a total of `LIMITS.expandedNames` names. */
export class RangeExpander {
  #remainingCount: number = LIMITS.expandedNames;

  /**
   * With the `bindings` of `node[1-2]` expanded to "node2", `node[1-2]-gpu[0-1]` expands to "node2-gpu0" and
   * "node2-gpu1".
   */
  expand(pattern: string, createError: ErrorFactory, bindings = NO_BINDINGS): ExpandedName[] {
    const limitMessage = `"${pattern}" exceeds the limit of ${LIMITS.expandedNames} names after range expansion`;
    let results: ExpandedName[] = [{ name: '', bindings }];
    let offset = 0;
    for (const { 0: range, 1: list = '', index } of pattern.matchAll(RANGE)) {
      const literal = pattern.slice(offset, index);
      offset = index + range.length;
      const key = pattern.slice(0, offset);
      const intervals = parseIntervals(bindings.get(key) ?? list, createError);
      const count = intervals.reduce((sum, { first, last }) => sum + last - first + 1, 0);
      if (count * results.length > this.#remainingCount) throw createError(limitMessage);
      const values = intervals.flatMap(listValues);
      results = results.flatMap((prefix) =>
        values.map((value) => ({
          name: prefix.name + literal + value,
          bindings: new Map(prefix.bindings).set(key, value),
        })),
      );
    }
    this.#remainingCount -= results.length;
    if (this.#remainingCount < 0) throw createError(limitMessage);
    return results.map((result) => ({ ...result, name: result.name + pattern.slice(offset) }));
  }

  /** Expands a comma-separated host list, such as `login,node[1-4,7]`. */
  expandList(list: string, createError: ErrorFactory): string[] {
    const patterns = list.match(/(?:\[[^\][]*\]|[^,])+/g) ?? [];
    return patterns.flatMap((pattern) => this.expand(pattern.trim(), createError).map(({ name }) => name));
  }
}

/** Expands the ranges in command-line arguments, and removes duplicates. */
export function expandNames(patterns: readonly string[]): string[] {
  const expander = new RangeExpander();
  const expansions = patterns.flatMap((pattern) => expander.expand(pattern, (message) => new Error(message)));
  return [...new Set(expansions.map(({ name }) => name))];
}

interface Interval {
  readonly first: number;
  readonly last: number;
  /** The length to which values are padded with zeros. */
  readonly width: number;
}

function parseIntervals(list: string, createError: ErrorFactory): Interval[] {
  return list.split(',').map((text) => {
    const [, first, last = first] = /^(\d{1,15})(?:-(\d{1,15}))?$/.exec(text) ?? [];
    if (!first || Number(last) < Number(first)) throw createError(`"[${list}]" is not an ascending range like [01-16]`);
    return { first: Number(first), last: Number(last), width: first.length };
  });
}

function listValues({ first, last, width }: Interval): string[] {
  return Array.from({ length: last - first + 1 }, (_, index) => String(first + index).padStart(width, '0'));
}
