import { pipeline } from 'node:stream';

/** Joins two sockets. An error of one closes both, which is how the peers learn of it. */
export function splice(one, other) {
  pipeline(one, other, () => {});
  pipeline(other, one, () => {});
}
