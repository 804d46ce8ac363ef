import { defineConfig } from 'prisma/config';

// Without this variable, Prisma downloads a native migration engine that `prisma generate` never runs.
process.env.PRISMA_SCHEMA_ENGINE_BINARY ??= process.execPath;
// Disables Prisma's update check and its telemetry.
process.env.CHECKPOINT_DISABLE ??= '1';

export default defineConfig({ schema: 'prisma/schema.prisma', migrations: { path: 'prisma/migrations' } });
