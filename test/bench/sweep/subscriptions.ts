import { once } from 'node:events';
import { type IncomingMessage, request } from 'node:http';
import { createInterface } from 'node:readline';
import { buildClaim, buildConsumer } from '../berth.ts';
import type { Client } from '../client.ts';
import { generateArray } from '../fleets.ts';
import type { Scenario } from './scenario.ts';

const SUBSCRIBER_COUNT = 100;
const BACKLOG = 10_000;

async function openSubscription({ url, token }: Client, field: string) {
  const headers = { accept: 'text/event-stream', 'content-type': 'application/json', 'x-auth-token': token };
  const call = request(`${url}/graphql`, { method: 'POST', headers, agent: false });
  const [response] = (await once(call.end(JSON.stringify({ query: `subscription { ${field} }` })), 'response')) as [
    IncomingMessage,
  ];
  const lines = createInterface({ input: response })[Symbol.asyncIterator]();
  return {
    async take(count: number) {
      for (let taken = 0; taken < count;) {
        const { done, value } = await lines.next();
        if (done || value.includes('"errors"')) throw new Error(`${field} ended with ${value}`);
        if (value.startsWith('data: ')) taken++;
      }
    },
    close: () => call.destroy(),
  };
}

const receiveLiveEvents: Scenario = async ({ client, fleet, id, measure }) => {
  const providerId = fleet.trees.at(-1)!.id;
  const item = { queue: id, consumer: buildConsumer(`waits-${id}`), request: { query: 'resources=VCPU:99999' } };
  const writes = {
    providerChanged: () => client.mutateOrThrow('createResourceProvider', { id, name: id }),
    allocationChanged: () =>
      client.mutateOrThrow('claim', { claims: [buildClaim({ id, providerId, amounts: { DISK_GB: 1 } })] }),
    recordChanged: () => client.mutateOrThrow('updateResourceProvider', { id, cordonReason: 'watched' }),
    queueChanged: () => client.mutateOrThrow('enqueue', { items: [item] }),
  };
  for (const [field, write] of Object.entries(writes)) {
    const streams = await Promise.all(
      generateArray(SUBSCRIBER_COUNT, () => openSubscription(client, `${field} { cursor action }`)),
    );
    await measure(`${field}, from a write to ${SUBSCRIBER_COUNT} subscribers`, () =>
      Promise.all([write(), ...streams.map((stream) => stream.take(1))]),
    );
    for (const stream of streams) stream.close();
  }
  await client.mutateOrThrow('release', { consumerIds: [id, item.consumer.id] });
  await client.mutateOrThrow('deleteQueue', { name: id });
  await client.mutateOrThrow('deleteResourceProvider', { id });
};

const resumeFromCursor: Scenario = async ({ client, fleet, id, measure }) => {
  const { changeCursor } = await client.queryData('{ changeCursor }');
  const consumers = generateArray(BACKLOG, (n) => ({
    id: `${id}-${n}`,
    providerId: fleet.trees.at(-1)!.id,
    amounts: { DISK_GB: 1 },
  }));
  await client.mutateOrThrow('claim', { claims: consumers.map(buildClaim) });
  await measure(`allocationChanged, resuming ${BACKLOG.toLocaleString('en')} events back`, async () => {
    const stream = await openSubscription(client, `allocationChanged(after: "${changeCursor}") { cursor consumerId }`);
    await stream.take(BACKLOG);
    stream.close();
  });
  await client.mutateOrThrow('release', { consumerIds: consumers.map((consumer) => consumer.id) });
};

export const SUBSCRIPTION_SCENARIOS = [receiveLiveEvents, resumeFromCursor];
