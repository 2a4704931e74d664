/** What the kernel has charged to a process. */
import { readdirSync, readFileSync } from 'node:fs';

/** Of every thread, so the garbage collector's and the compiler's time counts. */
export function cpuMicros(pid: number) {
  const nanos = readdirSync(`/proc/${pid}/task`).map((thread) =>
    Number.parseInt(readFileSync(`/proc/${pid}/task/${thread}/schedstat`, 'utf8')),
  );
  return nanos.reduce((sum, value) => sum + value) / 1000;
}

function statusMiB(pid: number, field: string) {
  return Number(new RegExp(`${field}:\\s+(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, 'utf8'))![1]) / 1024;
}

export const residentMiB = (pid: number) => statusMiB(pid, 'VmRSS');
export const peakResidentMiB = (pid: number) => statusMiB(pid, 'VmHWM');
