// npm starts the server through a shell, and sends SIGTERM to that shell only. Some shells exit without forwarding it.
const POLL_INTERVAL_MS = 200;

const parentId = process.ppid;
setInterval(() => {
  if (process.ppid !== parentId) process.kill(process.pid, 'SIGTERM');
}, POLL_INTERVAL_MS).unref();
