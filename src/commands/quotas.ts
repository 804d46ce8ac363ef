import { z } from 'zod';
import { labelInput, parseInput } from '../domain/input.ts';
import { type QuotaRecord, resourceLimitInput } from '../domain/resources.ts';
import { requireLimitNames } from '../fleet/lookup.ts';
import type { Command } from './command.ts';
import { checkProjectAccess } from './ownership.ts';

const projectInput = z.object({ projectId: labelInput });
const setQuotaInput = projectInput.extend({ maximum: resourceLimitInput });

/** Replaces a project's quota. Existing usage above it is kept. */
export function setQuota(input: z.input<typeof setQuotaInput>): Command<QuotaRecord> {
  const quota = parseInput(setQuotaInput, input);
  return {
    name: 'setQuota',
    run(transaction) {
      checkProjectAccess(transaction.actor, quota.projectId, ['projectId']);
      requireLimitNames(transaction.fleet, quota.maximum, ['maximum']);
      transaction.put('quota', quota);
      return quota;
    },
  };
}

/** Does nothing for a project that has no quota. */
export function deleteQuota(input: z.input<typeof projectInput>): Command<null> {
  const { projectId } = parseInput(projectInput, input);
  return {
    name: 'deleteQuota',
    run(transaction) {
      checkProjectAccess(transaction.actor, projectId, ['projectId']);
      transaction.remove('quota', projectId);
      return null;
    },
  };
}
