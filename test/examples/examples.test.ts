import { readdirSync, readFileSync } from 'node:fs';
import { getOperationAST, Kind, parse, validate } from 'graphql';
import { describe, expect, test } from 'vitest';
import { EXAMPLES } from '../../src/graphql/graphiql/examples.ts';
import { schema } from '../../src/graphql/schema.ts';
import { type Berth, startBerth, useBerth } from '../support/berth.ts';

const ROOT = new URL('../../', import.meta.url);

function getUserErrors(data: any): any[] {
  return Object.values<any>(data).flatMap((payload) => payload?.errors ?? []);
}

/** Returns the start of a subscription's stream, up to a match of `until`. */
async function readSubscription(berth: Berth, body: object, until: RegExp): Promise<string> {
  const response = await berth.fetch('/graphql', { body, headers: { accept: 'text/event-stream' } });
  let text = '';
  for await (const chunk of response.body!.pipeThrough(new TextDecoderStream())) {
    text += chunk;
    if (until.test(text)) break;
  }
  expect(response.status, text).toBe(200);
  return text;
}

describe("GraphiQL's tabs", () => {
  const berth = useBerth({ demo: 'complete' });
  const getHostNames = (data: any) => data.allocationCandidates.candidates.map(({ host }: any) => host.name);
  const getProvidersByGroup = ({ mappings }: any) =>
    Object.fromEntries(
      mappings.map(({ group, allocations }: any) => [group, allocations.map(({ provider }: any) => provider.name)]),
    );

  /** What each tab's comment promises. */
  const CHECKS: Record<string, (data: any) => void> = {
    TwoDisks: (data) =>
      expect(getProvidersByGroup(data.allocationCandidates.candidates[0])).toEqual({
        root: ['compute-1'],
        data: ['storage-east'],
      }),
    GpusByNuma: (data) =>
      expect(data.allocationCandidates.candidates.map(getProvidersByGroup)).toEqual(
        ['gpu-2', 'gpu-4'].map((host) => ({ cpu: [`${host}-numa0`], gpus: [`${host}-gpu0`, `${host}-gpu1`] })),
      ),
    Claim: ({ claim }) =>
      expect(claim.consumers[0].allocations[0].provider.inventories).toMatchObject([{ used: 100, free: 900 }]),
    AtLeast2Gpus: (data) => expect(getHostNames(data)).toEqual(['metal-2', 'metal-3', 'metal-4']),
    WhyNoHost: ({ explain }) =>
      expect([explain.steps.at(-1).hostsRemaining, explain.host.failure]).toEqual([0, expect.stringContaining('VCPU')]),
    Policy: ({ schedule }) => expect(schedule.explanation.winner.policy).toBe('example'),
    Batch: ({ scheduleBatch }) =>
      expect(scheduleBatch).toMatchObject({ hostsUsed: 2, lowerBound: 2, placements: { length: 4 } }),
    FairQueue: ({ enqueue }) =>
      expect(enqueue.granted.map(({ consumerId }: any) => consumerId.split('-')[1]).sort()).toEqual([
        'docs',
        'docs',
        'tests',
        'tests',
      ]),
    LiveMigration({ startMoves, finishMoves }) {
      const { source, destination } = startMoves.consumers[0].move;
      expect(destination).not.toEqual(source);
      expect(finishMoves.consumers).toEqual([{ host: destination }]);
    },
    Drain: ({ planDrain }) =>
      expect([planDrain.stages.flat().length, planDrain.unplaced]).toEqual([planDrain.objectiveBefore, []]),
    Rebalance({ planRebalance }) {
      expect(planRebalance.objectiveAfter).toBeGreaterThan(planRebalance.objectiveBefore);
      expect(planRebalance.stages.flat().length).toBeLessThanOrEqual(10);
    },
    RackFailure: ({ failureImpact }) =>
      expect(failureImpact.map(({ name }: any) => name).sort()).toEqual(['1', '2', '3', '4', '5', '6']),
    OneRack({ scheduleBatch }) {
      const hosts = scheduleBatch.placements.map(({ candidate }: any) => candidate.host);
      const countDistinct = (key: string) => new Set(hosts.map((host: any) => JSON.stringify(host[key]))).size;
      expect([hosts.length, countDistinct('name'), countDistinct('aggregates')]).toEqual([3, 2, 1]);
    },
    Dashboard: (data) =>
      expect(data.fleetUsage).toContainEqual({ resourceClass: 'PGPU', capacity: 56, used: 32, free: 24 }),
    Watch: (data) => expect(data.providerChanged.provider.name).toBe('compute-1'),
  };

  const tabs = EXAMPLES.map((query) => ({ query, name: getOperationAST(parse(query))!.name!.value }));

  // The second round finds the fleet as all the tabs have left it.
  describe.each(['at first', 'again'])('%s', () => {
    test.each(tabs)('$name', async ({ name, query }) => {
      const data = /^subscription/m.test(query)
        ? JSON.parse(/^data: (.*)/m.exec(await readSubscription(berth, { query }, /^data: .*\n/m))![1]!).data
        : await berth.queryData(query);
      expect(getUserErrors(data)).toEqual([]);
      CHECKS[name]!(data);
    });
  });
});

describe('the GraphQL examples of', () => {
  const pages = ['', 'docs/']
    .flatMap((directory) => readdirSync(new URL(directory, ROOT)).map((name) => directory + name))
    .filter((path) => path.endsWith('.md'))
    .map((path) => {
      const text = readFileSync(new URL(path, ROOT), 'utf8');
      const blocks = [...text.matchAll(/^ *```graphql\n([\s\S]*?)^ *```/gm)];
      return {
        path,
        blocks: blocks.map((block) => ({ query: block[1]!, line: text.slice(0, block.index).split('\n').length })),
      };
    })
    .filter(({ blocks }) => blocks.length > 0);

  test.each(pages)('$path', async ({ path, blocks }) => {
    const berth = await startBerth({ demo: 'complete' });
    try {
      // A page writes "TOKEN" where the reader is to paste a candidate's token from the reply before.
      let token = '';
      for (const { query: sourceText, line } of blocks) {
        const query = sourceText.replace('"TOKEN"', JSON.stringify(token));
        const location = `${path}:${line}`;
        const document = parse(query);
        expect.soft(validate(schema, document).map(String), location).toEqual([]);
        for (const operation of document.definitions.filter(
          (definition) => definition.kind === Kind.OPERATION_DEFINITION,
        )) {
          const body = { query, operationName: operation.name?.value };
          if (operation.operation === 'subscription') {
            expect.soft(await readSubscription(berth, body, /\n\n/), location).not.toContain('"errors"');
            continue;
          }
          const { data, errors }: any = await (await berth.fetch('/graphql', { body })).json();
          expect.soft(errors ?? getUserErrors(data), location).toEqual([]);
          token = /"token":"(.*?)"/.exec(JSON.stringify(data ?? null))?.[1] ?? token;
        }
      }
    } finally {
      await berth.close();
    }
  });
});
