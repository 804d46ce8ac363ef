import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { planSteps } from '../../src/cli/apply/plan.ts';
import { syncProviderTrees } from '../../src/commands/sync-provider-trees.ts';
import { catchDomainError, DomainError } from '../../src/domain/errors.ts';
import { sortParentsFirst } from '../../src/domain/provider.ts';
import { CommandRunner, formatUuid } from '../support/command-runner.ts';

/** Forests over a few names and ids, so that two of them share providers: moved, renamed, changed or left out. */
const forests = fc
  .uniqueArray(
    fc.record({
      name: fc.constantFrom(...'abcdefg'),
      id: fc.option(fc.nat(6).map(formatUuid), { freq: 2 }),
      traits: fc.option(fc.subarray(['CUSTOM_A'])),
      parent: fc.nat(8),
      listsChildren: fc.boolean(),
    }),
    { selector: ({ name }) => name },
  )
  .map((specs) => {
    const roots: any[] = [];
    const nodes: any[] = [];
    for (const { parent, listsChildren, ...fields } of specs) {
      const node = { ...fields, children: listsChildren ? [] : undefined };
      (nodes[parent]?.children ?? roots).push(node);
      nodes.push(node);
    }
    return roots;
  });

function getRecords(runner: CommandRunner) {
  return new Map(runner.fleet.trees.providers.map(({ record }) => [record.id, record]));
}

function planTrees(runner: CommandRunner, trees: any[]) {
  const providers = sortParentsFirst(
    [...getRecords(runner).values()].map((record): any => ({ ...record, children: [] })),
  );
  for (const child of providers) providers.find(({ id }) => id === child.parentId)?.children.push(child);
  const desired = { providers: trees.map((input): any => ({ input })) };
  return planSteps(desired, { aggregates: [], providers });
}

test('the difference is what a sync of the whole file does, and sending only the plan does the same', async () => {
  const property = fc.property(forests, forests, (first, second) => {
    const [whole, planned] = [new CommandRunner(), new CommandRunner()];
    const syncTrees = (runner: CommandRunner, trees: any[]) =>
      catchDomainError(() => runner.run(syncProviderTrees({ trees })));
    fc.pre(![whole, planned].some((runner) => syncTrees(runner, first) instanceof DomainError));
    const before = getRecords(whole);
    fc.pre(!(syncTrees(whole, second) instanceof DomainError));
    const after = getRecords(whole);

    const actual = [
      ...[...before.values()].filter(({ id }) => !after.has(id)).map(({ name }) => `delete ${name}`),
      ...[...after.values()].flatMap(({ id, name, generation }) =>
        generation === before.get(id)?.generation ? [] : `${before.has(id) ? 'update' : 'create'} ${name}`,
      ),
    ];
    const steps = planTrees(planned, second);
    const predicted = steps.flatMap(({ differences }) => differences.map(({ action, name }) => `${action} ${name}`));
    expect(predicted.sort()).toEqual(actual.sort());

    for (const { input } of steps) planned.run(syncProviderTrees(input as any));
    expect(planTrees(planned, second)).toEqual([]);
  });
  await fc.assert(property, { seed: 1, numRuns: 1000 });
});
