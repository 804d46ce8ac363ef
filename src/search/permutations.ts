import type { Provider } from '../fleet/provider.ts';
import type { CompiledRequest, Demand } from './compiled-request.ts';

/**
 * Every other assignment of `picks` to interchangeable groups. The copies of one group are
 * unordered, and swapping equal providers between two groups is not a new assignment.
 */
export function* generatePermutations(
  compiled: CompiledRequest,
  picks: readonly Provider[],
): Generator<readonly Provider[]> {
  const demandsByKey = compiled.demands.filter(({ names }) => names[0] !== names.at(-1));
  const assignment = [...picks];

  function* assignFrom(index: number): Generator<void> {
    const demand = demandsByKey[index];
    if (!demand) yield;
    else for (const _ of assignPicks(demand, picks, assignment)) yield* assignFrom(index + 1);
  }

  const assignments = assignFrom(0);
  // The first assignment equals `picks`.
  assignments.next();
  for (const _ of assignments) yield assignment;
}

/** Writes into `assignment` each way to assign the demand's picks to its groups. Equal picks must be adjacent. */
function assignPicks(
  { names, firstSlot }: Demand,
  picks: readonly Provider[],
  assignment: Provider[],
): Generator<void> {
  const slotRanges = [...new Set(names)].map((name) => ({
    next: firstSlot + names.indexOf(name),
    end: firstSlot + names.lastIndexOf(name) + 1,
  }));
  const end = firstSlot + names.length;

  function* assignSlot(slot: number, firstRangeIndex: number): Generator<void> {
    if (slot === end) return yield;
    const pick = picks[slot] as Provider;
    let equalPickCount = 1;
    while (slot + equalPickCount < end && picks[slot + equalPickCount] === pick) equalPickCount++;
    // Equal picks go to ranges in ascending order, so the remaining ranges need an open slot for each of them.
    let openSlotCount = slotRanges.slice(firstRangeIndex).reduce((count, range) => count + range.end - range.next, 0);
    for (const [index, range] of slotRanges.entries()) {
      if (index < firstRangeIndex || range.next === range.end) continue;
      if (openSlotCount < equalPickCount) return;
      openSlotCount -= range.end - range.next;
      assignment[range.next++] = pick;
      yield* assignSlot(slot + 1, equalPickCount > 1 ? index : 0);
      range.next--;
    }
  }

  return assignSlot(firstSlot, 0);
}
