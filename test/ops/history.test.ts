import * as fc from 'fast-check';
import { beforeAll, describe, expect, it } from 'vitest';
import { SYSTEM_ACTOR } from '../../src/domain/identity.ts';
import { LIMITS } from '../../src/domain/limits.ts';
import { Berth, buildClaim, getProviderId, useBerth } from '../support/berth.ts';

const QUERY = `query($filter: HistoryFilterInput, $first: Int, $after: String) {
  history(filter: $filter, first: $first, after: $after) {
    nodes { actor command action kind key before after }
    pageInfo { hasNextPage endCursor }
  }
}`;

async function fetchPages(berth: Berth, variables: object = {}, token?: string): Promise<any[][]> {
  const pages = [];
  for (let after = null, hasNextPage = true; hasNextPage;) {
    const { history }: any = await berth.queryData(QUERY, { ...variables, after }, token);
    pages.push(history.nodes);
    ({ endCursor: after, hasNextPage } = history.pageInfo);
  }
  return pages;
}

function formatChanges(changes: any[]): string[] {
  return changes.map(({ command, action, key }) => `${command} ${action} ${key}`);
}

describe('the history', () => {
  const berth = new Berth();
  const fetchChanges = async (filter?: object, token?: string) => (await fetchPages(berth, { filter }, token)).flat();
  let service: string;

  beforeAll(async () => {
    await berth.start();
    service = await berth.createToken('service');
    await berth.syncTrees('cn{VCPU:8}');
    const sendClaim = (...claims: object[]) => berth.mutateOrThrow('claim', { claims }, '', service);
    await sendClaim(
      buildClaim('one', { cn: 'VCPU:1' }, { projectId: 'a' }),
      buildClaim('two', { cn: 'VCPU:1' }, { projectId: 'b' }),
    );
    await sendClaim(buildClaim('one', { cn: 'VCPU:2' }, { projectId: 'a', generation: 1 }));
    await sendClaim(buildClaim('one', { cn: 'VCPU:2' }, { projectId: 'b', generation: 2 }));
    await berth.mutate('claim', { claims: [buildClaim('refused', { cn: 'VCPU:99' })] });
    await berth.mutateOrThrow('release', { consumerIds: ['two'] });
    return () => berth.close();
  });

  it('lists each change with its actor, newest first', async () => {
    const all = await fetchChanges({ kinds: ['PROVIDER', 'CONSUMER'] });
    expect(formatChanges(all)).toEqual([
      'release DELETED two',
      'claim UPDATED one',
      'claim UPDATED one',
      'claim CREATED two',
      'claim CREATED one',
      `syncProviderTrees CREATED ${getProviderId('cn')}`,
    ]);
    const buildExpectedRecord = (amount: number) => ({ allocations: [{ resources: [{ amount }] }] });
    expect(all[2]).toMatchObject({
      actor: expect.stringContaining('service'),
      before: buildExpectedRecord(1),
      after: buildExpectedRecord(2),
    });
  });

  it('shows only the public fields of a record', async () => {
    const [{ after }] = await fetchChanges({ key: 'one' });
    expect(after).toMatchObject({ id: 'one', projectId: 'b', generation: 3 });
    expect(after).not.toHaveProperty('anchorIds');
    expect((await fetchChanges({ kinds: ['PROVIDER'] }))[0].after).not.toHaveProperty('serial');
  });

  it('is filtered by key, actor and project', async () => {
    expect(await fetchChanges({ key: getProviderId('cn').toUpperCase() })).toMatchObject([{ kind: 'PROVIDER' }]);
    const { caller } = await berth.queryData('{ caller { name } }', {}, service);
    expect(await fetchChanges({ actor: caller.name })).toHaveLength(4);
    expect(formatChanges(await fetchChanges({ projectId: 'b' }))).toEqual([
      'release DELETED two',
      'claim CREATED one',
      'claim CREATED two',
    ]);
  });

  it('shows a tenant its own side of each change, and not who acted across projects', async () => {
    const visible = await fetchChanges({}, await berth.createToken('member', 'a'));
    expect(visible).toMatchObject([
      { action: 'DELETED', key: 'one', after: null, actor: null },
      { action: 'UPDATED', key: 'one', actor: expect.stringContaining('service') },
      { action: 'CREATED', key: 'one', actor: null },
    ]);
  });

  it.each([1, 2, 3, 5])('is the same in pages of %i', async (first) => {
    const [all] = await fetchPages(berth);
    const paged = await fetchPages(berth, { first });
    expect(paged.flat()).toEqual(all);
    expect(paged).toHaveLength(Math.ceil(all!.length / first));
  });

  it('rejects an arbitrary cursor, and names the argument', async () => {
    const number = fc.oneof(fc.integer({ min: -2, max: 20 }), fc.maxSafeInteger(), fc.double());
    const key = fc.oneof(fc.jsonValue(), fc.tuple(number, fc.string({ unit: 'binary' }), fc.option(number)));
    const cursors = fc.oneof(
      fc.string(),
      key.map((value) => Buffer.from(JSON.stringify(value)).toString('base64url')),
    );
    for (const after of await fc.sample(cursors, { seed: 1, numRuns: 100 })) {
      const { errors, data } = await berth.graphql(QUERY, { after });
      if (errors) expect(errors).toMatchObject([{ extensions: { field: ['after'] } }]);
      else expect(data.history.nodes).toEqual([]);
    }
  });
});

describe('a long history', () => {
  const berth = useBerth();

  it('is scanned in bounded ranges', async () => {
    await berth.syncTrees('cn{VCPU:8}');
    const writeManyChanges = (transaction: any) => {
      for (let updatedAt = 0; updatedAt < LIMITS.historyScan / 2; updatedAt++)
        transaction.put('trait', { name: 'CUSTOM_X', updatedAt });
      return null;
    };
    for (const _ of [1, 2])
      await berth.store.execute({ name: 'churn', run: writeManyChanges }, { actor: SYSTEM_ACTOR });
    expect(await fetchPages(berth, { filter: { kinds: ['PROVIDER'] } })).toMatchObject([
      [],
      [{ key: getProviderId('cn') }],
    ]);

    const backward = `query($before: String) {
      history(filter: { kinds: [AGGREGATE] }, last: 1, before: $before) { nodes { key } pageInfo { hasPreviousPage startCursor } }
    }`;
    const { aggregate } = await berth.mutateOrThrow('setAggregate', { name: 'newest' }, 'aggregate { id }');
    const { nodes, pageInfo } = (await berth.queryData(backward)).history;
    expect([nodes, pageInfo.hasPreviousPage]).toEqual([[], true]);
    const { history } = await berth.queryData(backward, { before: pageInfo.startCursor });
    expect(history.nodes).toEqual([{ key: aggregate.id }]);
  });
});
