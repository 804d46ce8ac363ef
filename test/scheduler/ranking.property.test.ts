import { expect, test } from 'vitest';
import { setPolicy } from '../../src/commands/policies.ts';
import { releaseConsumers } from '../../src/commands/release.ts';
import { scheduleConsumer } from '../../src/commands/schedule.ts';
import { catchDomainError, DomainError } from '../../src/domain/errors.ts';
import { createRegistry } from '../../src/packing/registry.ts';
import { createExplanationQuery } from '../../src/service/explanations.ts';
import {
  AGGREGATES,
  createRandomFleet,
  createRandomRequest,
  type ModelProvider,
  SeededRandom,
} from '../search/random.ts';
import {
  type Choice,
  findChoices,
  formatChoiceKey,
  formatMappingsKey,
  getCapacity,
  getRoot,
  sumByProvider,
} from '../search/reference.ts';

const registry = createRegistry();
const computeMean = (values: number[]) => values.reduce((sum, value) => sum + value, 0) / values.length;

/** The documented score: how full the host is left in the requested classes, and a thousandth for its providers. */
function computeScore(weigher: string, root: ModelProvider, choice: Choice, providers: ModelProvider[]): number {
  const totals = sumByProvider(choice);
  const tree = providers.filter((provider) => getRoot(provider) === root);
  const classes = new Set(choice.flatMap(({ resources }) => resources.map((one) => one.resourceClass)));
  const fullness = [...classes].flatMap((name) => {
    const getUnits = (one: ModelProvider) => Math.floor(getCapacity(one, name));
    const getUsedAfter = (one: ModelProvider) =>
      Math.min(getUnits(one), (one.used[name] ?? 0) + (totals.get(one)?.[name] ?? 0));
    if (computeMean(tree.map(getUnits)) === 0) return [];
    const hostFullness = computeMean(tree.map(getUsedAfter)) / computeMean(tree.map(getUnits));
    const chosen = tree.filter((one) => totals.get(one)?.[name]).map((one) => getUsedAfter(one) / getUnits(one));
    return chosen.length === 0 ? hostFullness : 0.999 * hostFullness + 0.001 * computeMean(chosen);
  });
  if (fullness.length === 0) return 0;
  return weigher === 'stack' ? computeMean(fullness) : 1 - computeMean(fullness);
}

test('through claims and releases, schedule picks what an exhaustive ranking would', () => {
  let placedCount = 0;
  let contestedCount = 0;
  for (let seed = 0; seed < 400; seed++) {
    const random = new SeededRandom(seed);
    const { runner, providers } = createRandomFleet(random, 12);
    const [globalWeigher, localWeigher] = random.nextBoolean(50) ? ['spread', 'stack'] : ['stack', 'spread'];
    const localAggregate = random.nextBoolean(40) ? AGGREGATES[0]! : undefined;
    runner.run(setPolicy({ name: 'global', weighers: [{ name: globalWeigher! }] }, registry));
    if (localAggregate) {
      runner.run(
        setPolicy(
          { name: 'local', scope: { aggregateId: localAggregate }, weighers: [{ name: localWeigher! }] },
          registry,
        ),
      );
    }
    const shapes = [createRandomRequest(random, providers), createRandomRequest(random, providers)];
    const choicesByConsumer = new Map<string, Choice>();
    const applyUsage = (choice: Choice, sign: number) => {
      for (const [{ used }, sums] of sumByProvider(choice)) {
        for (const [name, sum] of Object.entries(sums)) used[name] = (used[name] ?? 0) + sign * sum;
      }
    };

    for (let round = 0; round < 10; round++) {
      const label = `seed ${seed}, round ${round}`;
      if (choicesByConsumer.size > 0 && random.nextBoolean(30)) {
        const [id, choice] = random.pick([...choicesByConsumer]);
        runner.run(releaseConsumers({ consumerIds: [id] }));
        choicesByConsumer.delete(id);
        applyUsage(choice, -1);
      }
      const request = random.pick(shapes);
      const entries = providers
        .filter(({ parent }) => !parent)
        .flatMap((root) =>
          findChoices(root, providers, request).map((choice) => {
            const isLocal = localAggregate !== undefined && root.aggregates.includes(localAggregate);
            const final = computeScore(globalWeigher!, root, choice, providers);
            return {
              root,
              choice,
              isLocal,
              final,
              own: isLocal ? computeScore(localWeigher!, root, choice, providers) : final,
            };
          }),
        );
      const input = { consumer: { id: `vm${round}`, projectId: 'p', userId: 'u' }, request };
      const { steps } = runner.preview(createExplanationQuery(input));
      expect(steps.at(-1)?.hostsRemaining, label).toBe(new Set(entries.map(({ root }) => root)).size);

      const result = catchDomainError(() => runner.run(scheduleConsumer(input)));
      if (result instanceof DomainError) {
        expect([result.code, entries.length], label).toEqual(['NO_VALID_HOST', 0]);
        continue;
      }
      // Ties may fall either way, so an aggregate's winner is any that is as good as its best.
      const winners = [true, false].map((isLocal) => {
        const own = entries.filter((entry) => entry.isLocal === isLocal);
        const best = Math.max(...own.map((entry) => entry.own));
        return own.filter((entry) => entry.own > best - 1e-5);
      });
      const threshold = Math.max(
        ...winners.filter((some) => some.length > 0).map((some) => Math.min(...some.map(({ final }) => final))),
      );
      const key = formatMappingsKey(
        result.consumer.allocations.map(({ group, ...rest }) => ({ name: group, ...rest })) as any,
      );
      const match = winners
        .flat()
        .find(({ choice, final }) => final > threshold - 1e-5 && formatChoiceKey(choice) === key);
      expect(match, label).toBeDefined();
      choicesByConsumer.set(input.consumer.id, match!.choice);
      applyUsage(match!.choice, 1);
      placedCount++;
      if (entries.length > winners.flat().length) contestedCount++;
    }
  }
  expect(placedCount).toBeGreaterThan(1000);
  expect(contestedCount).toBeGreaterThan(500);
}, 120_000);
