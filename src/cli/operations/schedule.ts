import type { Client, ClientOptions } from '../client/client.ts';
import { CliError, EXIT_CODES, hasErrorCode } from '../exit.ts';
import { expandNames } from '../files/host-ranges.ts';
import type { Label } from '../options.ts';
import { ALLOCATIONS_SELECTION, formatResources, type RemoteAllocation } from '../reports/allocations.ts';
import { parseRequestArgument } from '../reports/request.ts';
import { formatTable, printJson, printLines } from '../terminal.ts';

interface ConsumerOptions extends ClientOptions {
  readonly project?: string;
  readonly user?: string;
  readonly type?: string;
  readonly label?: Label[];
  readonly zone?: string;
  readonly host?: string;
  readonly serverGroup?: string;
  readonly serviceClass?: string;
  readonly ttl?: number;
  readonly maxRun?: number;
  readonly preemptible?: boolean;
}

interface EnqueueOptions extends ConsumerOptions {
  readonly queue: string;
  readonly gang?: string;
  readonly priority?: number;
  readonly maxWait?: number;
  readonly startAt?: Date;
}

interface Placement {
  readonly consumerId: string;
  readonly candidate: { readonly host: { readonly name: string }; readonly allocations: readonly RemoteAllocation[] };
}

const PLACEMENT_SELECTION = `consumerId candidate { host { id name } ${ALLOCATIONS_SELECTION} }`;

export async function scheduleConsumer(
  client: Client,
  options: ConsumerOptions & { readonly dryRun?: boolean },
  id: string,
  request: string,
): Promise<void> {
  const buildInput = await createInputBuilder(client, options, request);
  const input = { ...buildInput(id), dryRun: options.dryRun };
  const { placement } = await client
    .mutate<{ placement: Placement }>('schedule', input, `placement { ${PLACEMENT_SELECTION} }`)
    .catch((error) => {
      if (hasErrorCode(error, 'GENERATION_CONFLICT'))
        throw new Error(`The consumer "${id}" already exists. Release it first`);
      if (!hasErrorCode(error, 'NO_VALID_HOST', 'QUOTA_EXCEEDED')) throw error;
      throw new CliError(EXIT_CODES.negativeResult, error.message);
    });
  if (options.json) return printJson(placement);
  return printLines([formatPlacements([placement]), ...(options.dryRun ? ['Nothing was claimed.'] : [])]);
}

export async function enqueueItems(
  client: Client,
  options: EnqueueOptions,
  ids: string,
  request: string,
): Promise<void> {
  const { queue, gang, priority, maxWait: maxWaitSeconds, startAt } = options;
  const buildInput = await createInputBuilder(client, options, request);
  const items = expandNames([ids]).map((id) => ({ ...buildInput(id), queue, gang, priority, maxWaitSeconds, startAt }));
  const selection = `granted { ${PLACEMENT_SELECTION} } waiting { consumerId }`;
  type Payload = { granted: Placement[]; waiting: { consumerId: string }[] };
  const { granted, waiting } = await client.mutate<Payload>('enqueue', { items }, selection);
  if (options.json) return printJson({ granted, waiting });
  const hint = waiting.length > 0 ? ` "berth queues ${queue}" shows why.` : '';
  const summary = `${granted.length} granted, ${waiting.length} waiting.${hint}`;
  return printLines(granted.length > 0 ? [formatPlacements(granted), summary] : [summary]);
}

/** Returns a function that builds the fields which `ScheduleInput` and `QueueItemInput` share. */
async function createInputBuilder(
  client: Client,
  options: ConsumerOptions,
  requestText: string,
): Promise<(id: string) => object> {
  const { project, user, type, label: labels, preemptible, zone, host, serverGroup, serviceClass } = options;
  const request = parseRequestArgument(requestText);
  type Caller = { name: string; projectId: string | null };
  const { caller } = await client.query<{ caller: Caller }>('{ caller { name projectId } }');
  const owner = { projectId: project ?? caller.projectId ?? 'default', userId: user ?? caller.name };
  return (id) => ({
    consumer: { id, ...owner, type, labels, preemptible },
    request,
    hints: { zone, host, serverGroup, serviceClass },
    ttlSeconds: options.ttl,
    maxRunSeconds: options.maxRun,
  });
}

function formatPlacements(placements: readonly Placement[]): string {
  const rows = placements.flatMap(({ consumerId, candidate: { host, allocations } }) =>
    allocations.map(({ provider, resources }, index) => [
      ...(index === 0 ? [consumerId, host.name] : ['', '']),
      provider.name,
      formatResources(resources),
    ]),
  );
  return formatTable(['CONSUMER', 'HOST', 'PROVIDER', 'RESOURCES'], rows);
}
