import { expect, test, vi } from 'vitest';
import { setInventory } from '../../src/commands/providers.ts';
import { syncProviderTrees } from '../../src/commands/sync-provider-trees.ts';
import { parseInput } from '../../src/domain/input.ts';
import { schedulingRequestInput } from '../../src/domain/scheduling-request.ts';
import { admit } from '../../src/fleet/admission.ts';
import type { Host } from '../../src/fleet/provider.ts';
import { EMPTY_USAGE, UsageOverlay } from '../../src/fleet/usage-overlay.ts';
import { explainRequest } from '../../src/scheduler/explain.ts';
import type { HostSelector } from '../../src/scheduler/host-selector.ts';
import { RequestDiagnosis } from '../../src/scheduler/request-diagnosis.ts';
import { Scheduler } from '../../src/scheduler/scheduler.ts';
import { sumTerms, type WeigherSet } from '../../src/scheduler/weigher-set.ts';
import type { Candidate } from '../../src/search/candidate.ts';
import { HostSearch } from '../../src/search/host-search.ts';
import { SeededRandom } from '../search/random.ts';
import { CommandRunner } from '../support/command-runner.ts';
import { getProviderId, parseTrees } from '../support/fleet.ts';
import { runToCompletion } from '../support/resumable.ts';
import { ChangingFleet } from './changing-fleet.ts';

/** The documented rule, by searching and scoring every host: no index, no bound and no cached score. */
function selectByFullScan(selector: HostSelector, getTier: (host: Host) => number): Candidate | undefined {
  const { scorer, context } = selector;
  const findBest = (candidates: Candidate[], weighers: WeigherSet): Candidate => {
    const terms = weighers.createHostTerms(context);
    const getScore = (candidate: Candidate) => weighers.scoreCandidate(candidate) + sumTerms(terms, candidate.host);
    return candidates.toSorted((a, b) => getScore(b) - getScore(a) || a.host.position - b.host.position)[0]!;
  };
  const candidates = context.fleet.trees.hosts.flatMap((host) => selector.selectOnHost(host) ?? []);
  const topTier = Math.max(-Number.MAX_VALUE, ...candidates.map(({ host }) => getTier(host)));
  const topTierCandidates = candidates.filter(({ host }) => getTier(host) === topTier);
  const byPolicy = Map.groupBy(topTierCandidates, ({ host }) => scorer.findPolicy(host));
  const finalists = Array.from(byPolicy, ([policy, members]) => findBest(members, scorer.getWeighers(policy)));
  return findBest(finalists, scorer.getWeighers());
}

test('on a changing fleet, the indexed selection equals a full scan', () => {
  let placedCount = 0;
  for (let seed = 0; seed < 60; seed++) {
    const random = new SeededRandom(seed);
    const changingFleet = new ChangingFleet(random);
    const { runner, registry } = changingFleet;
    const { scheduler } = runner.services;
    for (let round = 0; round < 30; round++) {
      if (random.nextBoolean(60)) changingFleet.applyRandomChange();
      const request = changingFleet.createSchedulingRequest();
      if (random.nextBoolean(20)) runToCompletion(scheduler.warmUp(request), () => changingFleet.applyRandomChange());

      const transaction = runner.beginTransaction();
      const selector = scheduler.createSelector(transaction, request);
      if (random.nextBoolean(10)) {
        using _overlay = new UsageOverlay(runner.fleet, EMPTY_USAGE).applyToHost(random.pick(runner.fleet.trees.hosts));
        selector.selectBest();
      }
      const mode = random.pick(['all', 'all', 'tiers', 'subset'] as const);
      const tiers = { all: [0], tiers: [0, 1, -Infinity], subset: [0, -Infinity] }[mode];
      const getTier = (host: Host) => tiers[host.root.record.serial % tiers.length]!;
      const actual =
        mode === 'tiers'
          ? selector.selectBest(getTier, random.pick([1, 2, Infinity]))
          : selector.selectBestAmong((host) => getTier(host) === 0);
      const expected = selectByFullScan(
        new Scheduler(runner.fleet, registry).createSelector(transaction, request),
        getTier,
      );
      const describeResult = (candidate?: Candidate) => candidate && [candidate.host.root.name, candidate.allocations];
      expect(describeResult(actual), `seed ${seed}, round ${round}`).toEqual(describeResult(expected));
      if (actual) placedCount += admit(transaction, [selector.createClaim(actual)]).length;
    }
  }
  expect(placedCount).toBeGreaterThan(900);
});

test('a diagnosis that is warmed up while the fleet changes gives the same explanation as a new one', () => {
  for (let seed = 0; seed < 60; seed++) {
    const random = new SeededRandom(seed);
    const changingFleet = new ChangingFleet(random);
    const { runner } = changingFleet;
    const request = changingFleet.createSchedulingRequest();
    const createSelector = () => runner.services.scheduler.createSelector(runner.beginTransaction(), request);
    const diagnosis = new RequestDiagnosis(createSelector().compiledRequest);
    runToCompletion(diagnosis.warmUp(), () =>
      random.nextBoolean(40) ? changingFleet.applyRandomChange() : changingFleet.scheduleOne(),
    );

    const selector = createSelector();
    const explanation = explainRequest(selector, { forTenant: false }, diagnosis);
    expect(explanation, `seed ${seed}`).toEqual(explainRequest(selector, { forTenant: false }));
    const fittingHosts = runner.fleet.trees.hosts.filter((host) => selector.selectOnHost(host));
    expect(explanation.steps.at(-1)!.hostsRemaining, `seed ${seed}`).toBe(fittingHosts.length);
  }
});

test('with new shapes and changing inventories, a selection searches a few of 1,000 hosts', () => {
  const random = new SeededRandom(1);
  const runner = new CommandRunner();
  runner.run(
    syncProviderTrees({ trees: parseTrees('h0..599{VCPU:64,MEMORY_MB:512}; h600..999{VCPU:128,MEMORY_MB:512}') }),
  );
  using open = vi.spyOn(HostSearch, 'open');
  const selectionCount = 1500;
  for (let index = 0; index < selectionCount; index++) {
    const providerId = getProviderId(`h${random.nextInt(0, 999)}`);
    const inventory = { resourceClass: 'MEMORY_MB', total: random.nextInt(500, 512) };
    if (index % 10 === 0) runner.run(setInventory({ providerId, inventory }));
    const request = parseInput(schedulingRequestInput, {
      consumer: { id: `c${index}`, projectId: 'p', userId: 'u' },
      request: { query: `resources=VCPU:${random.nextInt(1, 8)},MEMORY_MB:${random.nextInt(1, 64)}` },
    });
    const transaction = runner.beginTransaction();
    const selector = runner.services.scheduler.createSelector(transaction, request);
    admit(transaction, [selector.createClaim(selector.selectBest()!)]);
  }
  expect(open.mock.calls.length / selectionCount).toBeLessThan(8);
});
