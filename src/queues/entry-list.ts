import { countWhile } from '../lib/sorted-list.ts';
import { compareWithinProject, type Demand, type Entry, UNCHECKED } from './entry.ts';
import { createTotals, intersectRequirements, type Shape } from './shapes.ts';

const MAX_BLOCK_SIZE = 256;

/** Lower bounds for some entries, with which a scan can skip all of them at once. */
export interface Summary extends Demand {
  /** Set if all the entries are single items of this shape. */
  readonly commonShape: Shape | undefined;
}

function summarizeEntries(entries: readonly Entry[]): Summary {
  const requirements = intersectRequirements(entries.map((entry) => entry.requirements));
  const shape = entries[0]?.shapes[0];
  return {
    requirements,
    totals: createTotals(1, [requirements]),
    constraints: [...new Set(entries.flatMap(({ constraints }) => constraints))],
    maxRunMs: Math.min(...entries.map(({ maxRunMs }) => maxRunMs)),
    commonShape: entries.every((entry) => !entry.isGang && entry.shapes[0] === shape) ? shape : undefined,
  };
}

/** Consecutive entries of an `EntryList`. */
export class Block {
  readonly entries: Entry[];
  /** A lower bound for the `checkedAt` of its checked entries. Raising it checks them all at once. */
  checkedAt: number;
  /** Set if no entry was feasible in that state of the fleet. */
  infeasibleAt: { readonly configurationPosition: number; readonly ruleVersion: number } | undefined;
  #summary: Summary | undefined;
  #uncheckedSummary: Summary | null | undefined;

  constructor(entries: Entry[], checkedAt: number) {
    this.entries = entries;
    this.checkedAt = checkedAt;
  }

  get summary(): Summary {
    this.#summary ??= summarizeEntries(this.entries);
    return this.#summary;
  }

  /** Null if no entry is `UNCHECKED`. */
  get uncheckedSummary(): Summary | null {
    if (this.#uncheckedSummary === undefined) {
      const unchecked = this.entries.filter(({ checkedAt }) => checkedAt === UNCHECKED);
      this.#uncheckedSummary = unchecked.length === 0 ? null : summarizeEntries(unchecked);
    }
    return this.#uncheckedSummary;
  }

  getCheckedAt({ checkedAt }: Entry): number {
    return checkedAt === UNCHECKED ? UNCHECKED : Math.max(checkedAt, this.checkedAt);
  }

  setCheckedAt(entry: Entry, checkedAt: number): void {
    if ((entry.checkedAt === UNCHECKED) !== (checkedAt === UNCHECKED)) this.#uncheckedSummary = undefined;
    entry.checkedAt = checkedAt;
  }

  invalidateSummaries(): void {
    this.#summary = undefined;
    this.#uncheckedSummary = undefined;
  }
}

/** One project's entries in one queue, in order: a sorted list of bounded blocks. */
export class EntryList {
  readonly blocks: Block[] = [];
  itemCount = 0;
  readonly projectId: string;

  constructor(projectId: string) {
    this.projectId = projectId;
  }

  add(entry: Entry): void {
    if (this.blocks.length === 0) this.blocks.push(new Block([], 0));
    const blockIndex = this.#findBlockIndex(entry);
    const block = this.blocks[blockIndex] as Block;
    block.entries.splice(countBefore(block, entry), 0, entry);
    block.invalidateSummaries();
    block.infeasibleAt = undefined;
    this.itemCount += entry.members.length;
    if (block.entries.length <= MAX_BLOCK_SIZE) return;
    this.blocks.splice(blockIndex + 1, 0, new Block(block.entries.splice(MAX_BLOCK_SIZE / 2), block.checkedAt));
  }

  delete(entry: Entry): void {
    const blockIndex = this.#findBlockIndex(entry);
    const block = this.blocks[blockIndex] as Block;
    block.entries.splice(countBefore(block, entry), 1);
    block.invalidateSummaries();
    this.itemCount -= entry.members.length;
    if (block.entries.length === 0) this.blocks.splice(blockIndex, 1);
  }

  /** The block that contains `entry`, which must be in the list. */
  getBlock(entry: Entry): Block {
    return this.blocks[this.#findBlockIndex(entry)] as Block;
  }

  /** From 1. `entry` must be in the list. */
  getPosition(entry: Entry): number {
    const blockIndex = this.#findBlockIndex(entry);
    const countAhead = this.blocks.slice(0, blockIndex).reduce((count, { entries }) => count + entries.length, 0);
    return countAhead + countBefore(this.blocks[blockIndex] as Block, entry) + 1;
  }

  #findBlockIndex({ item }: Entry): number {
    const startsBefore = ({ entries: [first] }: Block): boolean =>
      !first || compareWithinProject(first.item, item) <= 0;
    return Math.max(0, countWhile(this.blocks, startsBefore) - 1);
  }
}

function countBefore({ entries }: Block, { item }: Entry): number {
  return countWhile(entries, (other) => compareWithinProject(other.item, item) < 0);
}

/** Iterates over an array from which the caller may remove the current element. */
export function* iterateMutable<Value>(values: readonly Value[]): Generator<Value> {
  for (let index = 0; index < values.length;) {
    const value = values[index] as Value;
    yield value;
    if (values[index] === value) index++;
  }
}
