import { randomUUID } from 'node:crypto';
import { SeededRandom } from '../search/random.ts';
import type { Postgres } from '../support/processes.ts';
import { buildConsumer } from './berth.ts';
import { createShape, scheduleConsumer, startMixedFleet, type WorkloadSize } from './changing-fleet.ts';
import { Client } from './client.ts';
import { generateArray, SMALL_VM, toResourceAmounts } from './fleets.ts';
import { formatFigure, runUnderLoad, startTable } from './measure.ts';

const OPEN_CALL_COUNT = 24;
const ITEMS_PER_CALL = 500;
const EXPLAIN =
  'query($request: PlacementRequestInput!) { explain(request: $request) { summary steps { hostsRemaining } } }';

/** Measures one project's `schedule` while a member of another keeps costly calls open. */
export async function benchLoudTenant(
  postgres: Postgres,
  { hostCount, seconds }: WorkloadSize = { hostCount: 10_000, seconds: 5 },
): Promise<void> {
  const random = new SeededRandom(2);
  const createItems = () =>
    generateArray(ITEMS_PER_CALL, () => ({
      consumer: { ...buildConsumer(randomUUID()), projectId: 'loud' },
      request: createShape(random),
    }));
  const loads: Record<string, (client: Client) => Promise<unknown>> = {
    '`explain` of new shapes': (client) => client.queryData(EXPLAIN, { request: createShape(random) }),
    '`schedule` of new shapes': (client) => scheduleConsumer(client, { request: createShape(random) }, 'loud'),
    [`Batches of ${ITEMS_PER_CALL}`]: (client) =>
      client.tryMutation('scheduleBatch', { items: createItems(), atomic: false }),
    [`Enqueues of ${ITEMS_PER_CALL}`]: (client) =>
      client.tryMutation('enqueue', { items: createItems().map((item) => ({ ...item, queue: 'loud' })) }),
  };

  const title = `Another project's \`schedule\` beside ${OPEN_CALL_COUNT} open calls, on ${formatFigure(hostCount)} hosts`;
  const printRow = startTable(title, ['Load', 'Its rate', 'Quiet median', 'Median', 'p99', 'Ratio', 'Goal']);
  for (const [name, sendCostlyCall] of Object.entries(loads)) {
    const { berth } = await startMixedFleet(postgres, hostCount);
    const createMember = async (projectId: string) => {
      const { secret } = await berth.client.mutateOrThrow(
        'createToken',
        { name: projectId, role: 'MEMBER', projectId },
        'secret',
      );
      return new Client(berth.server.url, secret);
    };
    const [loudClient, quietClient] = [await createMember('loud'), await createMember('quiet')];
    await berth.client.mutateOrThrow('setQueue', { name: 'loud', projectId: 'loud' });
    const request = { groups: [{ resources: toResourceAmounts(SMALL_VM) }] };
    const measureSchedule = () =>
      runUnderLoad(1, seconds, async () => {
        if (await scheduleConsumer(quietClient, { request }, 'quiet')) return true;
        throw new Error(`The quiet project's request was refused beside: ${name}`);
      });

    await measureSchedule();
    const quiet = (await measureSchedule()).timings;
    const [{ timings }, load] = await Promise.all([
      measureSchedule(),
      runUnderLoad(OPEN_CALL_COUNT, seconds, async () => !!(await sendCostlyCall(loudClient))),
    ]);
    const latencies = [quiet.median, timings.median, timings.p99].map((ms) => formatFigure(ms, ' ms'));
    printRow(
      name,
      formatFigure(load.perSecond, '/s'),
      ...latencies,
      formatFigure(timings.median / quiet.median, '×'),
      '3×',
    );
    await Promise.all([loudClient.close(), quietClient.close()]);
    await berth.stop();
  }
}
