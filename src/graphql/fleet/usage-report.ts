import { LIMITS } from '../../domain/limits.ts';
import type { UsageGrouping, UsageRow as UsageRowShape } from '../../store/usage-report.ts';
import { builder } from '../builder.ts';
import { defineEnum } from '../enums.ts';

const access = 'usage:read';

const Grouping = defineEnum<UsageGrouping>('UsageGrouping', 'What the `key` of a usage report is.', {
  PROJECT: "The consumer's project.",
  USER: "The consumer's user.",
  QUEUE: 'The queue that granted the consumer, or null.',
  ZONE: "The zone that the consumer's host was in at the time, or null.",
  TOTAL: 'Always null: one row for each resource class.',
});

const UsageRow = builder.objectRef<UsageRowShape>('UsageRow').implement({
  description: 'The usage of one resource class by one project, user, queue or zone, in one period.',
  fields: (t) => ({
    key: t.exposeString('key', { nullable: true, description: 'The value that `groupBy` selects.' }),
    resourceClass: t.exposeString('resourceClass', { description: 'The resource class.' }),
    resourceHours: t.exposeFloat('resourceHours', { description: 'Amount × hours: 4 VCPU for 30 minutes is 2.' }),
    startTime: t.expose('startTime', { type: 'DateTime', description: 'The start of the bucket, or of the report.' }),
    endTime: t.expose('endTime', { type: 'DateTime', description: 'The end of the bucket, or of the report.' }),
  }),
});

builder.queryField('usageReport', (t) =>
  t.field({
    type: [UsageRow],
    authScopes: { access },
    description:
      'Amount × time allocated between two instants, by key, class and time. It includes released consumers, and omits rows without usage. Old usage of less than an hour is kept as hourly totals, which a boundary inside an hour divides in proportion. A tenant sees only its project.',
    args: {
      startTime: t.arg({ type: 'DateTime', required: true, description: 'The start of the period.' }),
      endTime: t.arg({ type: 'DateTime', required: true, description: 'Its end. The future counts as no usage.' }),
      groupBy: t.arg({ type: Grouping, defaultValue: 'PROJECT', description: 'What to sum by.' }),
      projectId: t.arg.id({ description: "Count only this project's consumers." }),
      bucketSeconds: t.arg.int({
        description: `Splits the period into buckets of this length from \`startTime\`, at most ${LIMITS.usageBuckets}.`,
      }),
    },
    resolve(_, args, context) {
      const projectId = context.resolveProject(access, args.projectId, ['projectId']);
      const input = { ...args, groupBy: args.groupBy ?? 'PROJECT', projectId };
      return context.store.usageReporter.computeReport(input, context.request.signal);
    },
  }),
);
