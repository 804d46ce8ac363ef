import { type AggregateRecord, metadataInput } from '../../domain/aggregate.ts';
import { isCustomName, type NameKind } from '../../domain/names.ts';
import type { RemoteProvider } from '../client/remote-fleet.ts';
import {
  type AggregateInput,
  type FileEntry,
  type FleetDescription,
  type QueueInput,
  toFileError,
} from '../files/description.ts';
import { type Difference, diffRecord } from './difference.ts';
import { planTreeSteps } from './plan-trees.ts';
import { QueueHierarchy } from './queue-hierarchy.ts';
import { formatRecordName, RECORD_TYPES, type RecordType, type RemoteRecords } from './record-types.ts';
import { type AggregateNamer, createAggregateNamer, serializeAggregate } from './serialize.ts';
import type { Step } from './step.ts';

export interface RemoteFleet extends RemoteRecords {
  readonly aggregates: readonly AggregateRecord[];
  /** At least the trees that the file affects. */
  readonly providers: readonly RemoteProvider[];
  /** Only fetched if the file has queues or quotas. */
  readonly names?: Readonly<Record<NameKind, readonly string[]>> | undefined;
}

/** The mutations that make the server match the file, without `--prune`. Records that already match need none. */
export function planSteps(desired: FleetDescription, current: RemoteFleet): Step[] {
  const { aggregates = [], providers = [], queues = [] } = desired;
  const sections = { ...desired, queues: new QueueHierarchy(current.queues, queues).sortParentsFirst(queues) };
  const getName = createAggregateNamer([...current.aggregates, ...aggregates.map(({ input }) => input)]);
  return [
    ...planAggregateSteps(aggregates, current.aggregates),
    ...planTreeSteps(providers, current.providers, getName),
    ...RECORD_TYPES.flatMap((type) => planRecordSteps(type, sections[type.section] ?? [], current, getName)),
  ];
}

function createStep(mutation: string, entry: FileEntry<object>, differences: Difference[], canDryRun: boolean): Step {
  return { mutation, input: entry.input, differences, canDryRun, locateError: (error) => toFileError(entry, error) };
}

function planAggregateSteps(
  entries: readonly FileEntry<AggregateInput>[],
  current: readonly AggregateRecord[],
): Step[] {
  const aggregatesById = new Map(current.map((aggregate) => [aggregate.id, aggregate]));
  const idsByName = new Map(current.map(({ id, name }) => [name, id]));
  return entries.flatMap((entry) => {
    const { name, zone, metadata } = entry.input;
    const id = entry.input.id as string;
    const existing = aggregatesById.get(id);
    // A dry run would miss a name that an earlier step frees, and a real run would fail after earlier writes.
    const conflictingId = name && idsByName.get(name);
    if (conflictingId && conflictingId !== id) {
      throw entry.createError(['name'], `Another aggregate, ${conflictingId}, is named "${name}"`);
    }
    if (existing && name !== undefined && name !== existing.name) idsByName.delete(existing.name);
    const desired = serializeAggregate({
      name,
      zone,
      metadata: metadata === undefined ? undefined : metadataInput.parse(metadata ?? []),
    });
    const label = name ?? existing?.name ?? id;
    const differences = diffRecord('aggregate', label, existing && serializeAggregate(existing), desired);
    return differences.length > 0 ? createStep('setAggregate', entry, differences, false) : [];
  });
}

function planRecordSteps(
  type: RecordType,
  entries: readonly FileEntry<object>[],
  current: RemoteFleet,
  getName: AggregateNamer,
): Step[] {
  const recordsByName = new Map(current[type.section]?.map((record) => [formatRecordName(type, record), record]));
  return entries.flatMap((entry) => {
    const name = formatRecordName(type, entry.input);
    const record = recordsByName.get(name);
    const existing = record && type.serialize(record, getName);
    const resetFields = Object.keys((type.replacesRecord && existing) || {}).map((field) => [field, null]);
    const desired = { ...Object.fromEntries(resetFields), ...type.serialize(entry.input, getName) };
    const differences = diffRecord(type.kind, name, existing, desired);
    if (differences.length === 0) return [];
    const nameSteps = planNameSteps(entry, current.names);
    return [...nameSteps, createStep(`set${type.typeName}`, entry, differences, nameSteps.length === 0)];
  });
}

/** Creates the custom classes and traits that a queue's or a quota's limits name, and the server lacks. */
function planNameSteps(entry: FileEntry<Partial<QueueInput>>, existing: RemoteFleet['names']): Step[] {
  const limits = [entry.input.minimum, entry.input.maximum];
  const traitAmounts = limits.flatMap((limit) => limit?.traitResources ?? []);
  const amounts = [...traitAmounts, ...limits.flatMap((limit) => limit?.resources ?? [])];
  const planCreation = (mutation: string, names: string[], existingNames: readonly string[] = []): Step[] =>
    [...new Set(names)]
      .filter((name) => isCustomName(name) && !existingNames.includes(name))
      .map((name) => createStep(mutation, { ...entry, input: { name } }, [], false));
  const classes = amounts.map(({ resourceClass }) => resourceClass);
  const traits = traitAmounts.map(({ trait }) => trait);
  return [
    ...planCreation('createResourceClass', classes, existing?.resourceClass),
    ...planCreation('createTrait', traits, existing?.trait),
  ];
}
