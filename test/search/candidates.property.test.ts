import { expect, test } from 'vitest';
import { claimAllocations } from '../../src/commands/claim.ts';
import { encodeCandidate } from '../../src/domain/candidate-token.ts';
import { formatTotalsKey } from '../../src/domain/consumer.ts';
import { requestInput } from '../../src/domain/request-input.ts';
import type { Candidate } from '../../src/search/candidate.ts';
import { findCandidates } from '../../src/search/candidates.ts';
import { computeHeadroom } from '../../src/search/headroom.ts';
import { runToCompletion } from '../support/resumable.ts';
import { createRandomFleet, createRandomRequest, SeededRandom } from './random.ts';
import { findChoices, formatChoiceKey, formatMappingsKey } from './reference.ts';

const FLEET_COUNT = Number(process.env.BERTH_TEST_FLEETS ?? 1500);
const NO_LIMIT = 1_000_000;

function* generateCases(fleetCount: number) {
  for (let seed = 0; seed < fleetCount; seed++) {
    const random = new SeededRandom(seed);
    const { runner, providers } = createRandomFleet(random);
    for (let round = 0; round < 3; round++) {
      const input = createRandomRequest(random, providers);
      yield { runner, providers, input, request: requestInput.parse(input), label: `seed ${seed}, round ${round}` };
    }
  }
}

function formatCandidateKey({ allocations }: Candidate, getCanonicalName?: (name: string) => string): string {
  return formatMappingsKey(
    allocations.map(({ group, providerId, resources }) => ({ name: group, providerId, resources: [...resources] })),
    getCanonicalName,
  );
}

/** Names each group after the first that differs from it in name and count alone. */
function createNameCanonicalizer({ groups, isolate, sameSubtree }: any): (name: string) => string {
  const countCopies = (set: string[]) =>
    groups.reduce((sum: number, entry: any) => sum + (set.includes(entry.name) ? entry.count : 0), 0);
  const sets = [...isolate, ...sameSubtree].filter((set) => countCopies(set) > 1);
  const getGroupKey = ({ name, count: _, resources, ...filters }: any) =>
    JSON.stringify(
      [
        name === '',
        resources.map((entry: any) => JSON.stringify(entry)).sort(),
        sets.map((set) => set.includes(name)),
        filters,
      ],
      (_, value) => (value?.anyOf ? { anyOf: value.anyOf.map((names: string[]) => names.toSorted()) } : value),
    );
  const getFirstEqualName = (group: any) => groups.find((other: any) => getGroupKey(other) === getGroupKey(group)).name;
  const canonicalNames = new Map<string, string>(groups.map((group: any) => [group.name, getFirstEqualName(group)]));
  return (name) => canonicalNames.get(name)!;
}

test('candidates are just those that brute force finds, with and without permutations', () => {
  let satisfiableCount = 0;
  let collapsedCount = 0;
  for (const { runner, providers, input, request, label } of generateCases(FLEET_COUNT)) {
    const choices = providers.filter(({ parent }) => !parent).flatMap((root) => findChoices(root, providers, input));
    const expected = (getCanonicalName?: (name: string) => string) =>
      [...new Set(choices.map((entry) => formatChoiceKey(entry, getCanonicalName)))].sort();

    const every = findCandidates(runner.fleet, request, { limit: NO_LIMIT, permutations: true });
    expect(every.candidates.map((entry) => formatCandidateKey(entry)).sort(), label).toEqual(expected());
    expect(every.exhaustive, label).toBe(true);

    const getCanonicalName = createNameCanonicalizer(input);
    const { candidates } = findCandidates(runner.fleet, request, { limit: NO_LIMIT });
    expect(candidates.map((entry) => formatCandidateKey(entry, getCanonicalName)).sort(), label).toEqual(
      expected(getCanonicalName),
    );
    if (candidates.length > 0) satisfiableCount++;
    if (candidates.length < every.candidates.length) collapsedCount++;
  }
  expect(satisfiableCount).toBeGreaterThan(FLEET_COUNT / 2);
  expect(collapsedCount).toBeGreaterThan(FLEET_COUNT / 20);
}, 120_000);

test('every candidate can be claimed by its token, and headroom agrees on whether there is one', () => {
  for (const { runner, request, label } of generateCases(FLEET_COUNT / 5)) {
    const { candidates } = findCandidates(runner.fleet, request, { limit: 20 });
    for (const { allocations } of candidates) {
      const claims = [
        { consumer: { id: 'new', projectId: 'p', userId: 'u' }, candidate: encodeCandidate(allocations) },
      ];
      expect(runner.preview(claimAllocations({ claims }))[0]?.allocations, label).toEqual(allocations);
    }
    expect(runToCompletion(computeHeadroom(runner.fleet, request, 1)), label).toBe(Math.min(1, candidates.length));
  }
});

test('a limit gives a prefix, hosts are visited round-robin, and repeated totals come last', () => {
  for (const { runner, request, label } of generateCases(FLEET_COUNT / 5)) {
    const findWithOptions = (options: object) => findCandidates(runner.fleet, request, { limit: NO_LIMIT, ...options });
    const all = findWithOptions({}).candidates;
    const firstThree = findWithOptions({ limit: 3 });
    expect(
      firstThree.candidates.map((entry) => formatCandidateKey(entry)),
      label,
    ).toEqual(all.slice(0, 3).map((entry) => formatCandidateKey(entry)));
    expect(firstThree.exhaustive, label).toBe(all.length <= 3);

    const hosts = [...new Set(all.map(({ host }) => host))];
    expect(new Set(all.slice(0, hosts.length).map(({ host }) => host)).size, label).toBe(hosts.length);
    const onePerTree = findWithOptions({ perTree: 1 });
    expect(onePerTree.candidates.length, label).toBe(hosts.length);
    expect(onePerTree.exhaustive, label).toBe(all.length === hosts.length);

    const totals = findWithOptions({ permutations: true }).candidates.map(
      (entry) => entry.host.root.id + formatTotalsKey(entry.allocations),
    );
    const distinct = new Set(totals).size;
    expect(new Set(totals.slice(0, distinct)).size, label).toBe(distinct);
  }
});
