// Keeps the page's token across reloads. IndexedDB belongs to one origin, port included, which a
// cookie does not. It holds the token encrypted, under a key that the browser never exports.

const NAME = "sign-in";

function settled(request) {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}

async function withStore(work) {
  const opening = indexedDB.open("hushgate");
  opening.onupgradeneeded = () => opening.result.createObjectStore(NAME);
  const database = await settled(opening);
  try {
    return await settled(work(database.transaction(NAME, "readwrite").objectStore(NAME)));
  } finally {
    database.close();
  }
}

export async function keep(token) {
  const uses = ["encrypt", "decrypt"];
  const key = await crypto.subtle.generateKey({ name: "AES-GCM", length: 256 }, false, uses);
  const cipher = { name: "AES-GCM", iv: crypto.getRandomValues(new Uint8Array(12)) };
  const sealed = await crypto.subtle.encrypt(cipher, key, new TextEncoder().encode(token));
  await withStore((store) => store.put({ key, cipher, sealed }, NAME));
}

export async function recall() {
  const kept = await withStore((store) => store.get(NAME));
  if (!kept) return null;
  return new TextDecoder().decode(await crypto.subtle.decrypt(kept.cipher, kept.key, kept.sealed));
}

/** Leaves alone a newer token, which another tab may have put there. */
export async function forget(token) {
  if ((await recall()) === token) await withStore((store) => store.delete(NAME));
}
