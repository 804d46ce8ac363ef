import { sumResources } from '../../domain/resources.ts';
import { escapeUnprintable } from '../escape.ts';
import { ALLOCATIONS_SELECTION, formatResources, type RemoteAllocation } from '../reports/allocations.ts';
import { formatCount, formatTable } from '../terminal.ts';

interface Host {
  readonly id: string;
  readonly name: string;
}

export interface Move {
  readonly consumerId: string;
  readonly source: Host;
  readonly destination: Host;
  readonly candidate: { readonly token: string; readonly allocations: readonly RemoteAllocation[] };
}

export interface MovePlan {
  readonly stages: readonly (readonly Move[])[];
  readonly unplaced: readonly { readonly consumerId: string; readonly reason: string }[];
  readonly objectiveBefore: number;
  readonly objectiveAfter: number;
}

export const MOVE_SELECTION = `consumerId source { id name } destination { id name } candidate { token ${ALLOCATIONS_SELECTION} }`;
export const PLAN_SELECTION = `stages { ${MOVE_SELECTION} } unplaced { consumerId reason } objectiveBefore objectiveAfter`;

/** `objective` names the quantity that `objectiveBefore` and `objectiveAfter` measure. */
export function formatPlan(
  { stages, unplaced, objectiveBefore, objectiveAfter }: MovePlan,
  objective: string,
): string[] {
  const rows = stages.flatMap((moves, index) =>
    moves.map(({ consumerId, source, destination, candidate }) => [
      index + 1,
      consumerId,
      source.name,
      destination.name,
      formatResources(sumResources(candidate.allocations)),
    ]),
  );
  const [before, after] = [objectiveBefore, objectiveAfter].map((value) => Number(value.toFixed(3)));
  return [
    ...(rows.length > 0 ? [formatTable(['STAGE', 'CONSUMER', 'FROM', 'TO', 'RESOURCES'], rows)] : []),
    ...unplaced.map(({ consumerId, reason }) => escapeUnprintable(`${consumerId} cannot move: ${reason}`)),
    `${formatCount(rows.length, 'move')} in ${formatCount(stages.length, 'stage')}. ${objective}: ${before} -> ${after}.`,
  ];
}
