package tallyho;

import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;

/**
 * Unpacks the native library into a private folder, loads it, and removes the folder.
 *
 * <p>A JVM lends a file to only one class loader. So each loads its own copy of an empty library,
 * which depends on the real one. The system then finds that among those that it has loaded, and a
 * process has one table of regions.
 */
final class Loader {
    private Loader() {}

    /** Returns null, or what went wrong. */
    static TallyhoException load() {
        String platform = System.getProperty("os.name") + "-" + System.getProperty("os.arch");
        String parent = System.getProperty("tallyho.tmpdir", System.getProperty("java.io.tmpdir"));
        String place = "native/" + platform + "/";
        try (InputStream list = Loader.class.getResourceAsStream(place + "list")) {
            if (list == null) {
                return new TallyhoException("this tallyho.jar has no native library for " + platform
                        + "; use one that was built on that kind of Linux machine", null);
            }
            load(place, List.of(new String(list.readAllBytes(), "UTF-8").split("\n")), parent);
            return null;
        } catch (IOException | RuntimeException | UnsatisfiedLinkError cause) {
            return new TallyhoException("cannot load tallyho's native library by way of " + parent
                    + " (" + cause + "); if that folder is missing, read-only or mounted noexec, "
                    + "name another with -Dtallyho.tmpdir=FOLDER", cause);
        }
    }

    private static void load(String place, List<String> names, String parent) throws IOException {
        Path folder = Files.createTempDirectory(Path.of(parent), "tallyho").toAbsolutePath();
        try {
            for (String name : names) {
                try (InputStream bytes = Loader.class.getResourceAsStream(place + name)) {
                    if (bytes == null) {
                        throw new IOException("the jar lacks " + name);
                    }
                    Files.copy(bytes, folder.resolve(name));
                }
            }
            link(folder.resolve(names.get(0)));
        } finally {
            for (String name : names) {
                Files.deleteIfExists(folder.resolve(name));
            }
            Files.delete(folder);
        }
    }

    @SuppressWarnings("restricted")
    private static void link(Path library) {
        System.load(library.toString());
    }
}
