import { endMovesByIds, startMoves } from '../../commands/moves.ts';
import type { Allocation, Placement } from '../../domain/consumer.ts';
import { DomainError } from '../../domain/errors.ts';
import { LIMITS } from '../../domain/limits.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import { Candidate } from '../../search/candidate.ts';
import { resolveSchedulingInputs } from '../../service/scheduling.ts';
import { builder } from '../builder.ts';
import { defineMutation } from '../mutation.ts';
import { ResourceProvider } from '../refs.ts';
import { HintsInput } from '../scheduling/scheduling-request.ts';
import { AllocationCandidate } from './candidate.ts';
import { Consumer, readIndex } from './consumer.ts';
import { PlacementRequestInput } from './request.ts';

export interface MoveShape {
  readonly consumerId: string;
  readonly sourceAnchorIds: readonly string[];
  /** The allocations at the destination. */
  readonly allocations: readonly Allocation[];
}

function throwDeletedProvider({ consumerId }: MoveShape): never {
  throw new DomainError('NOT_FOUND', `A provider in the move of consumer ${consumerId} has since been deleted`);
}

function getCandidate(fleet: Fleet, move: MoveShape): Candidate {
  return Candidate.fromAllocations(fleet, move.allocations) ?? throwDeletedProvider(move);
}

export const Move = builder.objectRef<MoveShape>('Move').implement({
  description: 'A move in progress, or planned.',
  fields: (t) => ({
    consumerId: t.exposeID('consumerId', { description: "The consumer's id." }),
    source: t.field({
      type: ResourceProvider,
      description: 'The host that it leaves.',
      resolve: (move, _, { fleet }) => fleet.getHosts(move.sourceAnchorIds)[0]?.root ?? throwDeletedProvider(move),
    }),
    destination: t.field({
      type: ResourceProvider,
      description: 'The host that it moves to. It equals `source` if only devices or amounts change.',
      resolve: (move, _, { fleet }) => getCandidate(fleet, move).host.root,
    }),
    candidate: t.field({
      type: AllocationCandidate,
      description: 'All its allocations after the move.',
      resolve: (move, _, { fleet }) => getCandidate(fleet, move),
    }),
  }),
});

builder.objectField(Consumer, 'move', (t) =>
  t.field({
    type: Move,
    nullable: true,
    description: 'The move in progress. Until it finishes, `host` and `allocations` are those of the source.',
    resolve({ id, anchorIds, move }, _, context) {
      if (!move) return null;
      const { allocations } = move as Placement;
      return readIndex(context, (fleet) =>
        fleet.getHosts(anchorIds).length > 0 && Candidate.fromAllocations(fleet, allocations)
          ? { consumerId: id, sourceAnchorIds: anchorIds, allocations }
          : undefined,
      );
    },
  }),
);

const MoveInput = builder.inputType('MoveInput', {
  description: "With only `consumerId`, Berth selects the best other host for the consumer's stored request and hints.",
  fields: (t) => ({
    consumerId: t.id({ required: true, description: 'The consumer.' }),
    candidate: t.string({ description: 'A candidate token, as from a plan. It must satisfy the request and hints.' }),
    request: t.field({ type: PlacementRequestInput, description: 'Resizes the consumer as part of the move.' }),
    hints: t.field({ type: HintsInput, description: 'Each replaces the stored hint. `host` may be the current host.' }),
  }),
});

const access = 'consumers:claim';

defineMutation('startMoves', {
  description: 'Allocates the destinations while the sources stay allocated. Atomic.',
  access,
  input: (t) => ({
    moves: t.field({ type: [MoveInput], required: true, description: `Up to ${LIMITS.movesPerCall}.` }),
    dryRun: t.boolean({ defaultValue: false, description: 'Return the result without committing.' }),
  }),
  async run(input, execute, context) {
    const moves = await resolveSchedulingInputs(context, input.moves, 'moves');
    return execute(startMoves({ moves }));
  },
  payloadName: 'MovesPayload',
  payload: (t) => ({
    consumers: t.expose('result', { type: [Consumer], nullable: true, description: 'In the order given.' }),
  }),
});

for (const [outcome, description] of [
  ['finish', 'Releases the sources. Atomic.'],
  ['abort', 'Releases the destinations. Atomic, and never fails on capacity, quota or affinity.'],
] as const) {
  defineMutation(`${outcome}Moves`, {
    description,
    access,
    inputName: 'MoveIdsInput',
    input: (t) => ({ consumerIds: t.idList({ required: true, description: 'Which consumers. Each must be moving.' }) }),
    run: (input, execute) => execute(endMovesByIds(input, outcome)),
    payloadName: 'MovesPayload',
  });
}
