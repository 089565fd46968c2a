// Trading the link's code for a token, and knowing whose it is.

import { api, useToken } from "./api.js";
import * as vault from "./vault.js";
import { toast } from "./widgets.js";

/** The actor and its rights; null while signed out. */
export let identity = null;
let token = null;
let code = null;

// Where storage is switched off, a sign-in lasts until the next reload.
const ifStorageWorks = (promise) => promise.catch(() => null);

export async function signIn() {
  const inLink = location.hash.match(/^#sign-in=(\w*)/);
  if (inLink) {
    code = inLink[1];
    history.replaceState(null, "", "#servers");
  }
  token ??= await ifStorageWorks(vault.recall());
  if (code !== null) await redeem();
  if (!token) return;
  useToken(token);
  try {
    identity = await api("GET", "/sign-in");
  } catch (error) {
    if (error.status !== 401) throw error;
    await forget();
  }
}

async function redeem() {
  try {
    ({ token } = await api("POST", "/sign-in", { token: code }));
    await ifStorageWorks(vault.keep(token));
  } catch (error) {
    if (error.status !== 401 || !token) throw error;
    toast("That link has expired or was used already.", "bad");
  }
  code = null;
}

export async function signOut() {
  await api("DELETE", "/sign-in", { token: await forget() });
}

/** Returns the token that is now forgotten. */
export async function forget() {
  const old = token;
  identity = token = null;
  useToken(null);
  await ifStorageWorks(vault.forget(old));
  return old;
}

export const canWrite = () => !identity?.readOnly;
