import { expect, test } from 'vitest';
import { SeededRandom } from '../search/random.ts';
import { getProviderId, useBerth } from '../support/berth.ts';

// A lone allocationCandidates is printed directly to bytes. With a second root field, the executor runs it.

const berth = useBerth({ demo: true });

const FIELDS: Record<string, Record<string, string | null>> = {
  set: { candidates: 'candidate', providerSummaries: 'summary', exhaustive: null },
  candidate: { token: null, host: 'provider', allocations: 'allocation', mappings: 'mapping' },
  mapping: { group: null, allocations: 'allocation' },
  allocation: { provider: 'provider', resources: 'amount' },
  amount: { resourceClass: null, amount: null },
  summary: { id: null, parentId: null, traits: null },
  provider: { id: null, name: null, generation: null, cordonReason: null, createdAt: null, capabilities: 'capability' },
  capability: { key: null, value: null },
};

function generateSelection(random: SeededRandom, type: string): string {
  const fields = random.pickSubset(Object.entries(FIELDS[type]!), 70).map(([name, inner]) => {
    const field = `${random.nextBoolean(15) ? `as_${name}: ` : ''}${name} ${inner ? generateSelection(random, inner) : ''}`;
    return random.nextBoolean(15) ? `... { ${field} }` : field;
  });
  return `{ ${fields.join(' ')} ${fields.length === 0 || random.nextBoolean(20) ? '__typename' : ''} }`;
}

async function compareWithExecutor(query: string, selection: string) {
  const field = `allocationCandidates(request: { query: $query }, first: 30) ${selection}`;
  const printed = await berth.graphql(`query($query: String) { ${field} }`, { query });
  const executed = await berth.graphql(`query($query: String) { ${field} __typename }`, { query });
  delete executed.data?.__typename;
  expect(JSON.stringify(printed), selection).toBe(JSON.stringify(executed));
  return printed;
}

test("random selections match the executor's result byte for byte", async () => {
  const name = 'a "name" with \\, \n, é and 🚢';
  await berth.mutateOrThrow('createResourceProvider', {
    id: getProviderId(name),
    name,
    inventories: [{ resourceClass: 'PGPU', total: 9 }],
  });
  const queries = ['resources=VCPU:1,DISK_GB:10', 'resources1=PGPU:1&resources2=PGPU:1', 'resources=FPGA:1'];
  const random = new SeededRandom(1);
  let replies = '';
  for (let round = 0; round < 60; round++) {
    const { data, errors } = await compareWithExecutor(random.pick(queries), generateSelection(random, 'set'));
    expect(errors).toBeUndefined();
    replies += JSON.stringify(data);
  }
  expect(replies).toContain(JSON.stringify(name));
});

test('errors, directives and database fields fall back to the executor', async () => {
  expect((await compareWithExecutor('resources=NOPE:1', '{ exhaustive }')).errors).toHaveLength(1);
  expect((await compareWithExecutor('resources=VCPU:1', '{ exhaustive @skip(if: true) }')).data).toEqual({
    allocationCandidates: {},
  });
  const { data } = await compareWithExecutor('resources=VCPU:1', '{ candidates { host { children { name } } } }');
  expect(data.allocationCandidates.candidates[0].host.children).toHaveLength(2);
});

test('a printed reply can be sent as an event stream', async () => {
  const query = '{ allocationCandidates(request: { query: "resources=FPGA:1" }) { exhaustive } }';
  const response = await berth.fetch('/graphql', { body: { query }, headers: { accept: 'text/event-stream' } });
  expect(await response.text()).toContain('data: {"data":{"allocationCandidates":{"exhaustive":true}}}');
});
