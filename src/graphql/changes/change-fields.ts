import type { FieldMap } from '@pothos/core';
import type { ChangeEvent } from '../../service/events/change-events.ts';
import { type BerthTypes, builder } from '../builder.ts';
import { defineEnum } from '../enums.ts';
import { encodeLogCursor } from './log-cursor.ts';

export const ChangeAction = defineEnum('ChangeAction', 'What happened to a record.', {
  CREATED: 'It was created.',
  UPDATED: 'It was updated.',
  DELETED: 'It was deleted.',
});

const Commit = builder.prismaObject('LogEntry', {
  name: 'Commit',
  description: 'One entry of the change log. Its changes took effect atomically, and can be from several commands.',
  fields: (t) => ({
    sequence: t.field({
      type: 'Amount',
      description: 'Its position in the log, from 1.',
      resolve: ({ sequence }) => Number(sequence),
    }),
    at: t.expose('at', { type: 'DateTime', description: 'When it was committed.' }),
  }),
});

/** The fields that events and the history share. */
export function buildChangeFields<Shape extends ChangeEvent>(
  t: PothosSchemaTypes.ObjectFieldBuilder<BerthTypes, Shape>,
): FieldMap {
  return {
    cursor: t.string({
      description: 'Pass it as `after` to resume from here, on any server.',
      resolve: ({ entry, index }) => encodeLogCursor(entry, index),
    }),
    at: t.field({ type: 'DateTime', description: 'When it was committed.', resolve: ({ entry }) => entry.at }),
    actor: t.string({
      nullable: true,
      description: 'The caller, or "berth" for Berth itself. Null for a tenant if the command changed other projects.',
      resolve: ({ actor }) => actor,
    }),
    command: t.string({
      description: 'The command that made the change, such as "claim".',
      resolve: ({ command }) => command.name,
    }),
    commit: t.field({
      type: Commit,
      description: 'The commit that contains it.',
      // `Commit` does not expose `commands` and `totalBytes`, which cover the changes of all projects.
      resolve: ({ entry }) => ({ ...entry, commands: '', totalBytes: 0 }),
    }),
  };
}

builder.queryField('changeCursor', (t) =>
  t.string({
    authScopes: { access: 'history:read' },
    description: 'The head of the log. To miss no change: read it, read the state, then subscribe with it as `after`.',
    resolve: (_, __, { store }) => encodeLogCursor(store.position, null),
  }),
);
