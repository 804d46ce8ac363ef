import type { AggregateRecord } from '../../domain/aggregate.ts';
import { DomainError } from '../../domain/errors.ts';
import type { Client, ClientOptions } from '../client/client.ts';
import {
  CONTENTS_SELECTION,
  fetchAggregates,
  fetchNames,
  fetchProviders,
  type Lookup,
  lookUpProviders,
  MAX_LOOKUP_COUNT,
  type RemoteProvider,
} from '../client/remote-fleet.ts';
import { CliError, EXIT_CODES, type ExitCode, getExitCode } from '../exit.ts';
import { type FleetDescription, listProviders } from '../files/description.ts';
import { readFleetFile } from '../files/fleet-file.ts';
import type { FileOptions } from '../files/options.ts';
import { resolveFleet, resolveProviderSpellings } from '../files/resolve.ts';
import { askConfirmation, printJson, printLines, printWarnings, runWithProgress } from '../terminal.ts';
import { type Difference, formatDifference, summarizeDifferences } from './difference.ts';
import { planSteps, type RemoteFleet } from './plan.ts';
import { deleteTargets, findPruneTargets, listPruneDifferences, type PruneTarget } from './prune.ts';
import { fetchRecords, RECORD_TYPES } from './record-types.ts';
import type { Step } from './step.ts';

export interface ApplyOptions extends ClientOptions, FileOptions {
  readonly dryRun?: boolean;
  readonly check?: boolean;
  readonly prune?: boolean;
  readonly yes?: boolean;
}

/** With more differences than this, a real run lists only the deletions. */
const MAX_LISTED_DIFFERENCES = 50;

export async function applyFleetFile(client: Client, options: ApplyOptions, path: string): Promise<ExitCode> {
  const file = await readFleetFile(path, options);
  const aggregates = await fetchAggregates(client);
  const resolved = resolveFleet(file, aggregates);
  const current = await fetchFleet(client, resolved, aggregates, !!options.prune);
  const desired = resolveProviderSpellings(resolved, current.providers);
  const steps = planSteps(desired, current);
  const targets = options.prune ? findPruneTargets(file, desired, current) : [];
  let pruned = targets.filter(({ isInUse }) => !isInUse);
  const listDifferences = (): Difference[] => [
    ...steps.flatMap((step) => step.differences),
    ...listPruneDifferences(pruned),
  ];

  const isDryRun = Boolean(options.dryRun || options.check);
  // The steps are separate transactions, so all are validated before the first is executed.
  if (isDryRun || steps.length > 1) await dryRunSteps(client, steps);
  if (!isDryRun) {
    if (options.prune && !options.yes) await confirmDeletions(listDifferences(), path);
    await executeSteps(client, steps);
    if (pruned.length > 0) {
      // A host may have come into use during the prompt. Deleting only its idle devices would damage it.
      const latest = await fetchFleet(client, desired, aggregates, true);
      const inUse = findPruneTargets(file, desired, latest).filter(({ isInUse }) => isInUse);
      const inUseLabels = new Set(inUse.map(formatTarget));
      const idle = pruned.filter((target) => !inUseLabels.has(formatTarget(target)));
      pruned = await deleteTargets(client, idle);
    }
  }

  const differences = listDifferences();
  const retained = [...new Set(targets).difference(new Set(pruned))];
  printWarnings(retained.map((target) => `Not deleting ${formatTarget(target)}: it is in use`));
  const kept = options.prune ? retained.map(({ kind, name }) => ({ kind, name })) : undefined;
  await (options.json ? printJson({ applied: !isDryRun, differences, kept }) : printReport(differences, isDryRun));
  return options.check && differences.length + retained.length > 0 ? EXIT_CODES.negativeResult : EXIT_CODES.success;
}

function formatTarget({ kind, name }: PruneTarget): string {
  return `${kind} "${name}"`;
}

async function fetchFleet(
  client: Client,
  desired: FleetDescription,
  aggregates: readonly AggregateRecord[],
  isPruning: boolean,
): Promise<RemoteFleet> {
  const types = RECORD_TYPES.filter(({ section }) => desired[section] || (isPruning && section === 'policies'));
  return {
    aggregates,
    providers: await (isPruning ? fetchProviders(client, CONTENTS_SELECTION) : fetchAffectedTrees(client, desired)),
    names: desired.queues || desired.quotas ? await fetchNames(client) : undefined,
    ...(await fetchRecords(client, types)),
  };
}

async function fetchAffectedTrees(client: Client, desired: FleetDescription): Promise<RemoteProvider[]> {
  const providers = listProviders(desired);
  if (providers.length > MAX_LOOKUP_COUNT) return fetchProviders(client, CONTENTS_SELECTION);
  const lookups = providers.flatMap(({ id, name }): Lookup[] => [
    ...(id ? [{ id }] : []),
    ...Array.from(new Set([name, name.normalize('NFD')]), (name) => ({ name })),
  ]);
  const rootIds = (await lookUpProviders(client, lookups)).map(({ root }) => root.id);
  return fetchProviders(client, CONTENTS_SELECTION, rootIds);
}

async function confirmDeletions(differences: readonly Difference[], path: string): Promise<void> {
  const deletions = differences.filter(({ action }) => action === 'delete');
  if (deletions.length === 0) return;
  printWarnings(deletions.flatMap(formatDifference));
  const question = `This will ${summarizeDifferences(deletions, 'future')}. Continue?`;
  if (path !== '-' && (await askConfirmation(question))) return;
  throw new Error('The deletions were not confirmed, so nothing was changed. Give --yes to skip the question');
}

async function sendStep(client: Client, step: Step, extraInput: object = {}): Promise<void> {
  try {
    await client.mutate(step.mutation, { ...step.input, ...extraInput });
  } catch (error) {
    throw error instanceof DomainError ? step.locateError(error) : error;
  }
}

function forEachStep(label: string, steps: readonly Step[], callback: (step: Step) => Promise<void>): Promise<void> {
  const total = steps.reduce((count, { differences }) => count + differences.length, 0);
  return runWithProgress(label, total, async (advance) => {
    for (const step of steps) {
      await callback(step);
      advance(step.differences.length);
    }
  });
}

function dryRunSteps(client: Client, steps: readonly Step[]): Promise<void> {
  const eligibleSteps = steps.filter(({ canDryRun }) => canDryRun);
  // A queue's parent may not exist before an earlier step. `QueueHierarchy` has validated it.
  return forEachStep('Checking', eligibleSteps, (step) => sendStep(client, step, { dryRun: true, parent: undefined }));
}

function executeSteps(client: Client, steps: readonly Step[]): Promise<void> {
  return forEachStep('Applying', steps, (step) =>
    sendStep(client, step).catch((error: Error) => {
      const applied = steps.slice(0, steps.indexOf(step)).flatMap(({ differences }) => differences);
      if (applied.length === 0) throw error;
      const progress = `Done before that: ${summarizeDifferences(applied, 'past')}. Applying the file again does the rest`;
      throw new CliError(getExitCode(error), `${error.message}. ${progress}`);
    }),
  );
}

function printReport(differences: readonly Difference[], isDryRun: boolean): Promise<void> {
  if (differences.length === 0) return printLines(['Nothing to change: the server matches the file.']);
  const listsAll = isDryRun || differences.length <= MAX_LISTED_DIFFERENCES;
  const listed = differences.filter(({ action }) => listsAll || action === 'delete');
  const summary = isDryRun
    ? `Would ${summarizeDifferences(differences, 'future')}. Nothing was changed.`
    : `Done: ${summarizeDifferences(differences, 'past')}.`;
  return printLines([...listed.flatMap(formatDifference), summary]);
}
