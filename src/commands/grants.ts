import { LIMITS } from '../domain/limits.ts';
import type { Command } from './command.ts';

/** Drops expired items and grants what can be granted, within a work limit. Returns whether work remains. */
export function grantPendingItems(): Command<boolean> {
  return {
    name: 'grant',
    run: (transaction, { queues }) => !queues.grant(transaction, LIMITS.queueEffort).isFinished,
  };
}
