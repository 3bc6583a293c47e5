import java.util.HashMap;
import java.util.Map;
import java.util.Random;

/**
 * An ordinary program to benchmark. It knows nothing of tallyho. From a build tree:
 *
 * <pre>tallyho java --runs 8 -e @dcache --cpu 0 --cold -- -cp examples WordCount 200000</pre>
 *
 * <p>The first runs are slow, and the compiler's column shows why.
 */
public final class WordCount {
    private WordCount() {}

    private static String randomWord(Random random) {
        char[] letters = new char[1 + random.nextInt(3)];
        for (int i = 0; i < letters.length; i++) {
            letters[i] = (char) ('a' + random.nextInt(26));
        }
        return new String(letters);
    }

    public static void main(String[] arguments) {
        int words = arguments.length > 0 ? Integer.parseInt(arguments[0]) : 200_000;
        Random random = new Random(1);
        Map<String, Integer> counts = new HashMap<>();
        for (int i = 0; i < words; i++) {
            counts.merge(randomWord(random), 1, Integer::sum);
        }
        System.out.println(counts.size() + " different words");
    }
}
